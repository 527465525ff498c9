/* SPDX-License-Identifier: Apache-2.0 */
/* All that is known of one layer or image, as inspect prints it and as ls and images repeat it. */
#pragma once

#include "layers/catalog.h"
#include "layers/checkpoints.h"
#include "layers/identity.h"

struct layer_details {
        struct lamina_info info;
        struct lamina_info parent; /* zeroed if it has none */
        bool measured;             /* whether info.size and info.inodes hold */
        struct lamina_label *labels;
        size_t n_labels;
        struct lamina_mount_info *mounts;
        size_t n_mounts;
        struct tags tags;               /* borrowed */
        struct checkpoints checkpoints; /* borrowed; for the caller to fill in */
        struct identity image;          /* that it stands for; for the caller to fill in */
};

#define DETAILS_MEASURE (1U << 0) /* walk a writable layer to find its size */
#define DETAILS_BRIEF (1U << 1)   /* leave out labels and mounts */

/* Returns 0 or the library's error: -ENOENT if the layer has gone. */
int layer_details_load(lamina_store *store, uint64_t id, const struct tags *tags, unsigned flags,
                       struct layer_details *ret);
void layer_details_free(struct layer_details *details);
void layer_details_write_json(struct json *json, const struct layer_details *details);

/* A layer's unusual flags in words, such as "volatile,removed". */
#define LAYER_STATE_SIZE 80
const char *layer_state(char buffer[LAYER_STATE_SIZE], uint64_t flags);

/* "shared" or "directory": of an enum lamina_form, and of a layer, or "" for one that has no such files. */
const char *form_name(uint64_t form);
const char *layer_form(const struct lamina_info *info);

void labels_write_json(struct json *json, const char *key, const struct lamina_label *labels, size_t n);

struct image_details {
        struct lamina_image_info info;
        struct identity identity;
        char (*layers)[LAMINA_DIGEST_SIZE]; /* ChainIDs, the top first */
        size_t n_layers;
        struct lamina_label *labels;
        size_t n_labels;
        struct tags tags; /* borrowed */
};

int image_details_load(lamina_store *store, uint64_t id, const struct tags *tags, struct image_details *ret);
void image_details_free(struct image_details *details);
void image_details_write_json(struct json *json, const struct image_details *details);
