/* SPDX-License-Identifier: Apache-2.0 */
/* The object that a caller has for a mount. */
#pragma once

#include "store/store.h"

/* One that holds nothing yet, listed in the store. `path` is NULL for a detached mount. */
int mountpoint_new(lamina_store *store, slot_id id, const char *path, lamina_mountpoint **ret);
void mountpoint_free(lamina_mountpoint *mountpoint);

/* Frees it as the owner's death would: a lasting mount stays, and any other is detached. */
void mountpoint_abandon(lamina_mountpoint *mountpoint);

/* The path that callers are told, for free(), or NULL without memory. */
char *mountpoint_public_path(const lamina_store *store, const struct record *mount);
