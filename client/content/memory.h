/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A layer in memory has a tmpfs of its own, which holds its `fs`, its `work` and its mount points. A tmpfs
 * lives only as long as a mount of it, so it is mounted in the store, in the creator's mount namespace.
 * core/memory-place.h says where.
 */
#pragma once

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

/* Whether no process that we can see has the tmpfs. */
bool memory_is_lost(const lamina_store *store, slot_id id);

/* For the layer's owner: leaves the tmpfs as a new one on `parent` would be. May be repeated. */
int memory_empty(const lamina_store *store, slot_id id, slot_id parent);

/* For the owner of a layer that has no recorded mount. Whoever ended the last one may not have seen the
 * tmpfs. */
void memory_detach_mounts(const lamina_store *store, slot_id id);

/*
 * A mount takes a few files of its own, for which a full layer has no room. This
 * allows them, and takes that back.
 */
void memory_lend_inodes(const lamina_store *store, const struct entry *layer, bool lend);
