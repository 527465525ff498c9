/* SPDX-License-Identifier: Apache-2.0 */
/* The superblock, in host byte order. It changes only under the store's exclusive lock. */
#pragma once

#include "records/format.h"

/* -EBADMSG if both copies are damaged, -EPROTO for a format that this release does not know. */
int superblock_read(int table_fd, struct superblock *ret);

/* Writes and flushes one copy, and then the other. */
int superblock_write(int table_fd, struct superblock *superblock);

/* A new store's, with a random id. */
int superblock_init(struct superblock *ret, uint32_t flags);
