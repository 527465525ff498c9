/* SPDX-License-Identifier: Apache-2.0 */
/* Putting images into a store: all their layers first, then the images, then the tags. */
#pragma once

#include "core/handle.h"
#include "image/manifest.h"

struct install {
        lamina_store *store;
        struct origin *origin;
        const char *repository; /* REGISTRY/REPOSITORY that the blobs come from; NULL for an archive */
        uint64_t import_flags;  /* LAMINA_IMPORT_* */
        uint64_t max_size;
        uint64_t jobs;
        const struct lamina_label *labels;
        size_t n_labels;
        lamina_loaded_fn loaded;
        void *userdata;
};

/* `ret_top`, which may be NULL, gets the top layer of the first image. */
int install_images(const struct install *install, const struct manifest *images, lamina_layer **ret_top);

/* Imports an image's layers, several at once. They last as long as `*ret_top`, which is NULL if there are
 * none. */
int install_layers(const struct install *install, const struct manifest *image, lamina_layer **ret_top);
