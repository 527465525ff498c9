/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The kernel's list of the overlay mounts in our namespace, which has the covered ones too.
 *
 * Three fields of each line are all that is needed, which is not worth linking libmount into every client.
 */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <sys/types.h>

/* The source of a layer's overlay, from its id. */
#define OVERLAY_SOURCE_FORMAT "lamina:%" PRIu64

struct listed_overlay {
        dev_t device;
        const char *path;
        const char *source;
};

typedef int (*mount_visitor)(const void *userdata, const struct listed_overlay *listed);

/* Goes on until `visit` returns other than 0, and returns that. The second reads another process's list. */
int mount_table_each(mount_visitor visit, const void *userdata);
int mount_table_each_of(pid_t pid, mount_visitor visit, const void *userdata);

/* Whether it is the layer's overlay with this device. */
bool mount_table_is_of(const struct listed_overlay *listed, uint64_t layer_id, dev_t device);
