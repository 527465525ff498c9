/* SPDX-License-Identifier: Apache-2.0 */
/* An image in the store, held while it is written out. */
#pragma once

#include "image/manifest.h"
#include "tar/reader.h"

struct stored_image {
        struct manifest *manifest; /* its layers' blobs are those of its original, if it has one */
        lamina_layer **layers;     /* a handle for each, the lowest first */
        bool named_by_tag;         /* which is then its one tag; otherwise it has all of them */
        char *sources[8];          /* repositories that its original came from */
        size_t n_sources;
};

/* An imported layer gives the image that lamina_tag() would name, but none is added to the store. */
int stored_image_open(struct stored_image *image, lamina_store *store, const char *ref,
                      struct observer *observer);

/* Accepts a zeroed struct, and one that failed to open. */
void stored_image_done(struct stored_image *image);

/* Read or write a layer's tar. Progress is reported as `step`, against `total`, which may be 0. */
int stored_layer_open(lamina_layer *layer, struct observer *observer, const char *step, const char *subject,
                      uint64_t total, struct tar_input **ret);
void stored_layer_closep(struct tar_input **tar);
int stored_layer_write(lamina_layer *layer, struct sink *sink, struct observer *observer, const char *step,
                       const char *subject, uint64_t total);

/* The size of an imported layer's tar. */
int stored_layer_size(lamina_layer *layer, struct observer *observer, uint64_t *ret);
