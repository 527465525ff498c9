/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Counting mounts. Each count is an entry of its own, which has a hold on its layer, and is kept by its
 * owner's hold or, if it is lasting, by a pin. So a dead owner's mount is deleted like any entry that nothing
 * keeps.
 *
 * Counts at one place share the kernel's mount. A layer's mounts, and their holds, change only while the
 * layer is owned; a mount's entry is always owned before its layer.
 */
#pragma once

#include "core/entry.h"

/* Steps through a layer's mounts. `entry` is as for entry_load(). */
hold_t *mount_entry_next(const lamina_store *store, slot_id layer, struct hold_cursor *cursor,
                         struct entry *entry);

/* The mount's path in a form that system calls take. */
const char *mount_entry_path(const lamina_store *store, const struct record *mount, char buffer[static 256]);

/* Sets `device` and `inode` to those of the root at `path`, which may be empty. Fails with no message. */
int mount_entry_identify(int dir_fd, const char *path, struct mount_fields *mount);
bool mount_entry_is_root(int dir_fd, const char *path, const struct mount_fields *mount);

/* Whether it is at its path in our namespace. */
bool mount_entry_is_here(const lamina_store *store, const struct record *mount);

/* Only its end is compared where it is in the store, which its maker may have reached by another path. */
bool mount_entry_has_path(const struct record *mount, const char *path);

/* For a mount entry's owner: takes its count away, and unmounts if it was the last. May be repeated. */
int mount_entry_detach(lamina_store *store, const struct entry *mount, uint64_t flags);

/* For the heir of a dead owner of any READY entry: ends a mount entry that counts no more. */
int mount_entry_settle(lamina_store *store, slot_id id);

/* Ends one mount, whoever made it. -ENOENT, with no message, if it has ended. */
int mount_entry_end(lamina_store *store, slot_id id, uint64_t flags);

int mount_entry_end_all(lamina_store *store, slot_id layer);

/* -EBUSY, saying where, if the layer is mounted. */
int mount_entry_refuse_busy(const lamina_store *store, slot_id layer);

/*
 * Returns once the layer has no mount left of a dead client, whoever clears it away, nor one that has ended
 * with its namespace. Not for the layer's owner.
 */
int mount_entry_reap(lamina_store *store, slot_id layer);
