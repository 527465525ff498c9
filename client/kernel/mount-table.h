/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The kernel's list of the overlay mounts in our namespace, which has the covered ones too.
 *
 * A few fields of each line are all that is needed, which is not worth linking libmount into every client.
 */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <sys/types.h>

#define OVERLAY_SOURCE_SIZE 64

/*
 * The source of a layer's overlay is "lamina:ID". Ids repeat between stores, so unless `store_fd` is
 * negative, a colon and a mark of that directory follow. Release 1.0 knows only the short form.
 */
char *mount_table_source(uint64_t layer_id, int store_fd, char buffer[static OVERLAY_SOURCE_SIZE]);

struct listed_overlay {
        uint64_t mount_id;
        dev_t device;
        const char *path;
        const char *source;
        bool is_whole; /* it shows the overlay's root, and not a directory below */
};

typedef int (*mount_visitor)(const void *userdata, const struct listed_overlay *listed);

/* Goes on until `visit` returns other than 0, and returns that. The second reads another process's list. */
int mount_table_each(mount_visitor visit, const void *userdata);
int mount_table_each_of(pid_t pid, mount_visitor visit, const void *userdata);

/* Whether it is the overlay with this device of a layer with this id, in any store. */
bool mount_table_is_of(const struct listed_overlay *listed, uint64_t layer_id, dev_t device);
