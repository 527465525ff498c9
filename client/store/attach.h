/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Joining the store's one segment.
 *
 * Every client holds byte 0 of the lock file shared. The superblock names the segment, and only a client that
 * has that byte exclusively, and so is alone, may build another. Two live segments therefore never exist.
 */
#pragma once

#include "core/store.h"

/*
 * For a store whose `root_fd` is open. -EXDEV, -EPROTO or -EACCES say that the service might help, and -EIDRM
 * that the store was destroyed meanwhile, so that all its descriptors are stale.
 */
int store_attach(lamina_store *store, bool may_create);

/* For a store that is `read_only`: builds a segment that no other process sees, and takes no lock. */
int store_attach_privately(lamina_store *store);

/* Becomes a client of `store->segment`. */
int store_join(lamina_store *store, uint64_t pid_namespace);

/* Takes byte 0 of the lock file, F_RDLCK or F_WRLCK, or drops it. -EAGAIN sets no message. */
int store_lock(lamina_store *store, short type);

/* Whether any other client holds a lease on the lock file `lock_fd`. */
bool store_has_clients(int lock_fd);
