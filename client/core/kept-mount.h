/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A detached mount of one metadata image, which a process keeps while it makes one overlay after another on
 * that image. It holds the image's file and perhaps a loop device, but no data file, so it is let go early:
 * with the layer, at a drain or a fork, and by the first deletion or upkeep that finds it idle.
 */
#pragma once

#include <lamina.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "shm/segment.h"

struct kept_mount {
        _Atomic slot_id layer;      /* whose image was mounted last, or 0 */
        _Atomic uint32_t used_msec; /* and when */
        int fd;                     /* negative until that image is mounted a second time */
        dev_t device;               /* the image's file */
        ino_t inode;
};

/* Returns a new descriptor of the mount if it is of that very file, and else -ENOENT, with no message. */
int kept_mount_get(lamina_store *store, slot_id layer, const struct stat *image);

/* Tells of a new mount. The descriptor stays the caller's. */
void kept_mount_offer(lamina_store *store, slot_id layer, const struct stat *image, int fd);

void kept_mount_drop(lamina_store *store);

/* Drops it if it is idle, or is of the layer `gone`. */
void kept_mount_expire(lamina_store *store, slot_id gone);
