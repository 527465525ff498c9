/* SPDX-License-Identifier: Apache-2.0 */
/* Short ways to make, fill and examine layers. */
#pragma once

#include <stdbool.h>

#include "support/scratch.h"

/* `ret` may be NULL. Returns lamina_create()'s result. */
int layer_create(lamina_store *store, const char *name, const char *parent, uint64_t flags,
                 lamina_layer **ret);

struct lamina_info layer_stat(lamina_store *store, const char *ref);
bool layer_exists(lamina_store *store, const char *ref);

lamina_mountpoint *layer_mount(lamina_layer *layer, uint64_t flags);

/* These mount the layer for a moment. */
void layer_write(lamina_layer *layer, const char *path, const char *text);
void assert_layer_has(lamina_layer *layer, const char *path, const char *text);

unsigned count_files(const char *root, const char *directory);
unsigned count_mounts_under(const char *root);

/* No slot, directory, large record or mount is left. */
void assert_store_empty(const struct scratch *scratch);
