/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Joining the store's one segment.
 *
 * Every client holds byte 0 of the lock file shared. The superblock names the segment, and only a client that
 * has that byte exclusively, and so is alone, may build another. Two live segments therefore never exist.
 */
#pragma once

#include "core/store.h"
#include "kernel/host.h"

/* In the segment's header, to match it with one store in one place. */
struct identity {
        uint8_t nonce[16];
        uint64_t device;
        uint64_t inode;
        uint64_t mount;
        uint8_t spare[24];
};

static_assert(sizeof(struct identity) == sizeof(struct segment_identity), "the layout is fixed");

/*
 * For a store whose `root_fd` is open. -EXDEV, -EPROTO or -EACCES say that the service might help, and -EIDRM
 * that the store was destroyed meanwhile, so that all its descriptors are stale.
 */
int store_attach(lamina_store *store, bool may_create);

/* Becomes a client of `store->segment`. */
int store_join(lamina_store *store, uint64_t pid_namespace);

/* Takes byte 0 of the lock file, F_RDLCK or F_WRLCK, or drops it. -EAGAIN sets no message. */
int store_lock(lamina_store *store, short type);

/* Unlinks the segment that `superblock` names, unless it belongs to a store of which this one is a copy. */
void store_unlink_segment(const struct superblock *superblock, const struct file_location *place);
