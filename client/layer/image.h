/* SPDX-License-Identifier: Apache-2.0 */
/* Images: a config, kept in a file, and a link to a top layer. */
#pragma once

#include "core/entry.h"

#define IMAGE_CONFIG_MAX ((size_t) 16 << 20)

/* Checks the store, and that `id` is an image that has not been removed. */
int image_find(const lamina_store *store, slot_id id, struct entry *ret);

int image_read_config(const lamina_store *store, slot_id id, char **ret, size_t *ret_size);

int image_create(lamina_store *store, lamina_layer *top, const void *config, size_t config_size,
                 uint64_t flags, uint64_t *ret_id);

/*
 * As image_create(), but gives a handle on the image. Without `pin` the image goes with that handle
 * unless it is tagged first, so that an import that is killed or fails leaves nothing.
 */
int image_add(lamina_store *store, lamina_layer *top, const void *data, size_t size, bool pin,
              lamina_layer **ret);

/* OCI's name for this machine's architecture, such as "amd64". */
const char *image_architecture(void);
