/* SPDX-License-Identifier: Apache-2.0 */
#include "job/lasting-mounts.h"

#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "job/namespace.h"
#include "output/message.h"

/* Before the layer's id, in the source of its overlay. */
#define SOURCE_PREFIX "lamina:"

static bool is_ours(const struct lamina_mount_info *mount)
{
        struct stat ours;

        return stat("/proc/self/ns/mnt", &ours) == 0 &&
               (mount->mount_namespace == ours.st_ino ||
                (mount->for_namespace == ours.st_ino && mount->created_usec >= private_mounts_since_usec()));
}

void lasting_mounts_end(lamina_store *store, uint64_t layer_id)
{
        struct lamina_mount_info mount = { .struct_size = sizeof(mount) };

        for (uint64_t cursor = 0; lamina_mount_next(store, layer_id, &cursor, &mount) > 0;)
                if ((mount.flags & LAMINA_MOUNT_PERSIST) && is_ours(&mount) &&
                    lamina_unmount_id(store, mount.id, LAMINA_UNMOUNT_LAZY) < 0)
                        warn("%s", lamina_last_error());
}

void lasting_mounts_end_all(lamina_store *store)
{
        FILE *table = setmntent("/proc/self/mounts", "re");

        if (!table)
                return;

        for (const struct mntent *listed; (listed = getmntent(table));)
                if (strncmp(listed->mnt_fsname, SOURCE_PREFIX, strlen(SOURCE_PREFIX)) == 0)
                        lasting_mounts_end(store,
                                           strtoull(listed->mnt_fsname + strlen(SOURCE_PREFIX), NULL, 10));
        endmntent(table);
}
