/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A committed layer's files. Only this folder knows where they are and in which form; the rest of the library
 * names a layer by its id. The caller keeps the layer alive.
 */
#pragma once

#include "base/stream.h"
#include "core/entry.h"

/*
 * Steps down a chain: gives the layer that has the files of `*id`, which for an alias is its source, and
 * moves
 * `*id` on to the one below. Returns 1, or 0 at the end. Sets no message for a layer that is lost, -ENOENT,
 * or for one that is marked as damaged, -EBADMSG, which is then in `ret`.
 */
int content_chain_next(const lamina_store *store, slot_id *id, struct entry *ret);

/* The tar that an imported layer came as, uncompressed, and its size. */
int content_write_tar(const lamina_store *store, slot_id id, struct sink *sink);
int content_tar_size(const lamina_store *store, slot_id id, uint64_t *ret);

/* Compares an imported layer's files with its DiffID. -EBADMSG if they differ. Changes nothing. */
int content_verify(lamina_store *store, slot_id id);

/* A look that is cheap enough for each pull of an image that is there already. */
bool content_is_present(const lamina_store *store, slot_id id);

/* The name of a member that the directory of a layer of any kind should have and lacks, or NULL. */
const char *content_missing(const lamina_store *store, const struct entry *layer);

/* What the directory `name` in layers/ seems to be, where no record tells. */
enum content_guess {
        CONTENT_NONE,
        CONTENT_WRITABLE, /* an active layer, or a sealed one: the only copy of someone's work */
        CONTENT_COMMITTED,
};

enum content_guess content_guess(const lamina_store *store, const char *name);

/* Whether such a directory holds a layer that can be imported again. */
bool content_is_imported(const lamina_store *store, const char *name);

/* The rest are for the layer's owner. */

int content_flush(lamina_store *store, const struct entry *entry);

/* Gives the layer `id` the files of the caller's finished, unpublished layer `fresh`. */
int content_replace(lamina_store *store, slot_id id, slot_id fresh, bool fresh_is_flushed);

/* Sets and clears the flags of its record that say how far its files can be trusted, and tells watchers. */
int content_set_flags(lamina_store *store, slot_id id, uint32_t set, uint32_t clear);
