/* SPDX-License-Identifier: Apache-2.0 */
#include "remote/attach-mount.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/error.h"
#include "kernel/mount-table.h"

struct wanted {
        uint64_t mount_id;
        uint64_t layer_id;
};

static int is_wanted(const void *userdata, const struct listed_overlay *listed)
{
        const struct wanted *wanted = userdata;

        return listed->mount_id == wanted->mount_id &&
               mount_table_is_of(listed, wanted->layer_id, listed->device);
}

bool attach_mount_shows_layer(const char *path, uint64_t layer_id)
{
        struct statx st;

        return statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_MNT_ID, &st) == 0 &&
               (st.stx_attributes & STATX_ATTR_MOUNT_ROOT) &&
               mount_table_each(is_wanted, &(struct wanted){ st.stx_mnt_id, layer_id }) > 0;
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
