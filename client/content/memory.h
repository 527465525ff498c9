/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A layer in memory has a tmpfs of its own, which holds its `fs` and `work`. A tmpfs lives only as long as a
 * mount of it, so it is mounted in the layer's directory, in the creator's mount namespace. Deleting that
 * directory ends the mount in every namespace, and frees the memory.
 */
#pragma once

#include "base/tree.h"
#include "core/entry.h"

/* Checks a limit, or for 0 gives the default. */
int memory_choose_limit(uint64_t *size_limit);

/* For the owner of a new layer, before its record is saved. */
int memory_create(lamina_store *store, slot_id id, const struct record *record);

/* Refuses a layer whose tmpfs is not mounted in this namespace. */
int memory_check_here(const lamina_store *store, slot_id id);

/* Returns an O_PATH descriptor of its root, for reading: also from the namespace of whoever holds the layer.
 */
int memory_open(const lamina_store *store, slot_id id);

/* Returns a descriptor of a new detached mount of it. */
int memory_clone(const lamina_store *store, slot_id id);

int memory_usage(const lamina_store *store, slot_id id, struct tree_usage *ret);

/*
 * overlayfs makes a few files of its own while it is being mounted, for which a full layer has no room. This
 * allows them, and takes that back.
 */
void memory_lend_inodes(const lamina_store *store, const struct entry *layer, bool lend);
