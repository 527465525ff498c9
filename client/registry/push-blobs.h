/* SPDX-License-Identifier: Apache-2.0 */
/* Making sure that a repository has an image's config, and a blob for each of its layers. */
#pragma once

#include "image/stored.h"
#include "registry/endpoint.h"

struct blob_pusher {
        lamina_store *store;
        const struct endpoint_setup *setup;
        struct endpoint *endpoint;
        uint64_t jobs;

        /* What all blobs must have. With ENCODING_UNKNOWN each layer keeps the one that it came in. */
        enum layer_encoding encoding;
        bool chunked; /* with ENCODING_ZSTD: and a table */
};

/* Fills `layers`, which has room for the image's, with the blobs that the repository now has for them. */
int push_blobs(const struct blob_pusher *pusher, const struct stored_image *image,
               struct manifest_layer *layers);
