/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The blobs that a layer has travelled as. A store keeps no compressed copy and could not make the same one
 * again, so this is how a push knows that a registry has the layer. They are only hints: a lost one costs an
 * upload, so nothing here is flushed or fails.
 */
#pragma once

#include "image/manifest.h"
#include "image/reference.h"

#define HINTS_MAX 16

struct blob_hint {
        struct blob blob;
        const char *media_type;
        struct chunked_place chunked;
        bool verified; /* we have seen that all this is true of the layer, and not just been told */
        char repository[2 * REFERENCE_NAME_MAX]; /* REGISTRY/REPOSITORY, or "-" for an archive */
};

/* `repository` is NULL for an archive. `verified` is said of the blob, but not of a table in it. */
void blob_hints_add(lamina_layer *layer, const struct manifest_layer *seen_as, const char *repository,
                    bool verified);

/* For a blob that this store has made, whose table is true as well. */
void blob_hints_add_own(lamina_layer *layer, const struct manifest_layer *made_as, const char *repository);

/* Returns their number. The latest come first. */
size_t blob_hints_read(lamina_layer *layer, struct blob_hint hints[static HINTS_MAX]);

/* Reads one line, without its end, which it cuts up. */
bool blob_hint_parse(char *line, struct blob_hint *ret);
