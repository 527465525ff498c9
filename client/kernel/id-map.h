/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Id-mapped mounts. All trees under the overlay are mapped, the upper one too, so the disk has the layer's
 * own ids whatever map it was written through.
 */
#pragma once

#include <lamina.h>
#include <stdbool.h>

/*
 * overlayfs writes as whoever mounted it, and the kernel lets no id write that the map leaves out. So where
 * it leaves out the mounter, their files are stored with this id. systemd reserves it for the same purpose.
 */
#define ID_MAP_MOUNTER UINT32_C(2147483646)

static inline bool id_map_wanted(const struct lamina_mount_options *options)
{
        return options->n_uid_map > 0 || options->n_gid_map > 0;
}

int id_map_check(const struct lamina_mount_options *options);

/* Returns a descriptor of a user namespace that has the maps, and no process. */
int id_map_open(const struct lamina_mount_options *options);

/* Maps a detached mount that has never been attached. */
int id_map_apply(int mount_fd, int namespace_fd);
