/* SPDX-License-Identifier: Apache-2.0 */
/* Making the files of a new committed layer from its tar. For the owner of its RESERVED slot. */
#pragma once

#include "core/store.h"
#include "unpack/unpack.h"

struct chunked_contents;
struct content_writer;

/*
 * Makes the layer's directory. Whatever fails later, deleting the entry deletes what was written. `shared_as`
 * is 0 for the directory form, and for the shared form the layer that the files are meant for, usually `id`.
 */
int content_writer_new(lamina_store *store, slot_id id, slot_id shared_as, struct content_writer **ret);
void content_writer_freep(struct content_writer **writer);

/* Reads `source` to its end. Needs no parent, so that an image's layers can be written at once. */
int content_write(struct content_writer *writer, struct source *source, const struct unpack_options *options);

/* In place of that, for an arriving layer: all but the files' content, and where that is to be had. */
int content_write_outline(struct content_writer *writer, const struct chunked_contents *contents,
                          const struct unpack_options *options);

/* Valid from then on, for as long as the writer. */
const struct digest *content_writer_diff_id(const struct content_writer *writer);

/* Does all that depends on the layer below, which is 0 for a base layer. */
int content_writer_finish(struct content_writer *writer, slot_id parent, struct unpack_result *ret);

/* The form that it has now. A new layer whose parent has turned out to be a directory has become one too. */
bool content_writer_is_shared(const struct content_writer *writer);

/* Makes all of the layer's files durable. */
int content_writer_flush(struct content_writer *writer, const struct unpack_result *result);
