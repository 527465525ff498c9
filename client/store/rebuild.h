/* SPDX-License-Identifier: Apache-2.0 */
/* Building a new segment from the disk. */
#pragma once

#include "core/store.h"
#include "kernel/host.h"

/* Under the exclusive lock. Needs no free space on the disk, and leaves the store attached. */
int store_rebuild(lamina_store *store, struct superblock *superblock, const struct file_location *place,
                  uint64_t pid_namespace);

/* The same in this process's own memory, without a write to the disk. Nothing is cleaned up afterwards. */
int store_rebuild_privately(lamina_store *store, const struct superblock *superblock,
                            const struct file_location *place);
