/* SPDX-License-Identifier: Apache-2.0 */
/* A filesystem on a loop device of the test's own, whose power can be cut. */
#pragma once

#include "rig/world.h"

struct disk {
        const char *type;
        const char *target;
        char device[32];
        int image_fd;
        int loop_fd; /* the device goes with its last user */
};

/* Makes and mounts a small "ext4", or the smallest "xfs". */
void disk_init(struct disk *disk, const char *type, const char *target);
void disk_init_sized(struct disk *disk, const char *type, const char *target, unsigned megabytes);

/* Loses all that has not reached the device, and mounts what is left. Nothing on it may be open. */
void disk_cut(struct disk *disk);

/* The same under a store, which it closes. `variant` chooses what else survives the cut. */
void disk_cut_world(struct disk *disk, struct world *world, unsigned variant);
