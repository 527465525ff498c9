/* SPDX-License-Identifier: Apache-2.0 */
/* Making a store's files. */
#pragma once

#include "core/store.h"

/*
 * Opens `store->root_fd`, and makes `store->root` absolute. Makes the directory only if a store can live
 * there. `flags` are LAMINA_STORE_*. Gives the owner of the table, or 0 where there is none yet.
 */
int store_open_root(lamina_store *store, uint64_t flags, uid_t *ret_owner);

/* Under the exclusive lock: makes what is missing of a new or half-made store, or a lost superblock. */
int store_initialise(lamina_store *store, bool may_create);
