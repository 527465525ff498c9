/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A layer with a size limit has a filesystem of its own, in a sparse file in its directory. That filesystem
 * holds the layer's `fs` and `work`, and is mounted for as long as something uses it.
 */
#pragma once

#include "core/store.h"
#include "records/record.h"

/* Says why, if this process could not enforce such a limit. */
int size_limit_check(uint64_t size_limit);

/* For the owner of a new layer, before its record is saved. */
int size_limit_create(lamina_store *store, slot_id id, const struct record *record);

/* Returns a descriptor of a new detached mount of it. All its mounts share one superblock. */
int size_limit_open(const lamina_store *store, slot_id id);

/*
 * Has an active layer's filesystem write all that it holds back to the image, and sets MARK_LOST_WRITES if
 * that or any earlier write failed. Does nothing for any other layer. Not for the layer's owner.
 */
int size_limit_write_back(lamina_store *store, slot_id id);

/* The same, and then refuses a layer that has the mark. */
int size_limit_check_writes(lamina_store *store, slot_id id);

/* Gives the room of its deleted files back to the store's filesystem, unless it is still mounted. Never
 * fails. */
void size_limit_trim(lamina_store *store, slot_id id);

/* Checks its filesystem, or repairs it. -EUCLEAN for faults that remain; -EAGAIN, with no message, if it is
 * in use. */
int size_limit_fsck(const lamina_store *store, slot_id id, bool repair);
