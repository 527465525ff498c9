/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The kernel's list of the overlay mounts in our namespace, which has the covered ones too.
 *
 * Three fields of each line are all that is needed, which is not worth linking libmount into every client.
 */
#pragma once

#include <inttypes.h>
#include <sys/types.h>

/* The source of a layer's overlay, from its id. */
#define OVERLAY_SOURCE_FORMAT "lamina:%" PRIu64

struct listed_overlay {
        dev_t device;
        const char *path;
        const char *source;
};

/* Goes on until `visit` returns other than 0, and returns that. */
int mount_table_each(int (*visit)(const void *userdata, const struct listed_overlay *listed),
                     const void *userdata);
