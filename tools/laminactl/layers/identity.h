/* SPDX-License-Identifier: Apache-2.0 */
/* What tells an image from others in a registry: its digests and its platform. */
#pragma once

#include "laminactl.h"

/* Zeroed, it stands for no image. Strings are empty where they do not apply. */
struct identity {
        struct lamina_image_info info;
        char platform[LAMINA_PLATFORM_SIZE];
};

void identity_init(struct identity *identity, lamina_store *store, const struct lamina_image_info *info);

/* Writes "manifest", "index" and "platform". */
void identity_write_json(struct json *json, const struct identity *identity);

/* The store's images by their top layers, read in one pass. */
struct tops {
        struct lamina_image_info *items;
        size_t n;
};

/* Returns 0, or says why not and returns an exit status. */
int tops_load(lamina_store *store, struct tops *ret);
void tops_free(struct tops *tops);

/* Returns how many images have that top layer. `ret` gets the image if it is the only one, else NULL. */
size_t tops_find(const struct tops *tops, uint64_t layer_id, const struct lamina_image_info **ret);
