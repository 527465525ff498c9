/* SPDX-License-Identifier: Apache-2.0 */
#include "remote/attach-mount.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/error.h"

/* The store names each overlay's source after its layer, and the kernel escapes the spaces in paths. */
bool attach_mount_shows_layer(const char *path, uint64_t layer_id)
{
        _cleanup_free_ char *line = NULL;
        bool found = false;
        char source[64];
        struct statx st;
        size_t size = 0;
        FILE *table;

        if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_MNT_ID, &st) < 0 ||
            !(st.stx_attributes & STATX_ATTR_MOUNT_ROOT))
                return false;

        table = fopen("/proc/thread-self/mountinfo", "re");
        if (!table)
                return false;

        (void) snprintf(source, sizeof(source), " - overlay lamina:%" PRIu64 " ", layer_id);
        while (!found && getline(&line, &size, table) > 0)
                found = strtoull(line, NULL, 10) == st.stx_mnt_id && strstr(line, source);

        (void) fclose(table);
        return found;
}

int attach_mount_resolve(const char *target, char **ret)
{
        _cleanup_free_ char *path = realpath(target, NULL);
        struct stat st;

        if (!path || stat(path, &st) < 0)
                return error_errno(-errno, "cannot use the target %s", target);
        if (!S_ISDIR(st.st_mode))
                return error_set(-ENOTDIR, "the target %s is not a directory", target);

        *ret = TAKE_PTR(path);
        return 0;
}

int attach_mount(int mount_fd, const char *path)
{
        if (move_mount(mount_fd, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH) == 0)
                return 0;
        if (errno == EPERM)
                return error_set(-EPERM,
                                 "cannot attach the mount at %s: that takes CAP_SYS_ADMIN, and the service "
                                 "mounts at no caller's path (leave out the target)",
                                 path);
        return error_errno(-errno, "cannot attach the mount at %s", path);
}

int attach_mount_undo(const char *path, bool lazily)
{
        if (umount2(path, UMOUNT_NOFOLLOW | (lazily ? MNT_DETACH : 0)) == 0)
                return 0;
        if (errno == EBUSY)
                return error_set(-EBUSY,
                                 "cannot unmount %s: files in it are in use (close them, or use --lazy)",
                                 path);
        return error_errno(-errno, "cannot unmount %s", path);
}
