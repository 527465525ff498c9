/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Where the tmpfs of a layer in memory is mounted. Making and deleting a directory on the disk is the dearest
 * step in such a layer's life, so the place is layers/mID, and the layer has no other directory until it
 * needs one.
 *
 * The first release would not unmount that. So in a store that it can open, the place is a member of the
 * layer's directory, with a name that it knows for a mount point's.
 */
#pragma once

#include "core/directory.h"

#define MEMORY_PLACE_PREFIX 'm'

/* The path from `layers_fd` of `member` in the tmpfs, or with NULL of its root. */
char *memory_place_path(const lamina_store *store, slot_id id, const char *member,
                        char buffer[static DIRECTORY_PATH_SIZE]);

#define MEMORY_PATH(store, id, member) memory_place_path(store, id, member, (char[DIRECTORY_PATH_SIZE]){ 0 })

/* The rest are for the layer's owner. `apart` chooses layers/mID. */
int memory_place_make(lamina_store *store, slot_id id, bool apart);

/* For a rebuild: finds out which place the layer has. */
void memory_place_restore(lamina_store *store, slot_id id);

/* Frees the memory in every namespace, and deletes the place. Returns 1 if no directory is left, or else 0.
 */
int memory_place_remove(const lamina_store *store, slot_id id);
