/* SPDX-License-Identifier: Apache-2.0 */
/* The object that a caller has for a mount. */
#pragma once

#include "core/entry.h"

/* One that holds nothing yet, listed in the store. `path` is NULL for a detached mount. */
int mountpoint_new(lamina_store *store, slot_id id, const char *path, lamina_mountpoint **ret);

/* Frees it. A mount that it holds ends as at the owner's death: a lasting one stays, any other is detached.
 */
void mountpoint_free(lamina_mountpoint *mountpoint);

/* The path that callers are told, for free(), or NULL without memory. */
char *mountpoint_public_path(const lamina_store *store, const struct record *mount);

/* Ends the mount, or with LAMINA_UNMOUNT_KEEP makes it last. -ENOENT if it has ended. Frees nothing. */
int mountpoint_unmount(lamina_mountpoint *mountpoint, uint64_t flags);

/* These end a lasting mount, for which nobody need have an object. `target` may be NULL. */
int mountpoint_end_lasting(lamina_store *store, const struct entry *layer, const char *target,
                           uint64_t flags);
int mountpoint_end_id(lamina_store *store, slot_id mount_id, uint64_t flags);
