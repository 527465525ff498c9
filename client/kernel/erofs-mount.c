/* SPDX-License-Identifier: Apache-2.0 */
#include "kernel/erofs-mount.h"

#include <stdio.h>
#include <sys/mount.h>

#include "base/error.h"
#include "kernel/loop.h"

int erofs_mount(int image_fd, char ret_path[static EROFS_MOUNT_PATH_SIZE])
{
        _cleanup_close_ int fs_fd = fsopen("erofs", FSOPEN_CLOEXEC), loop_fd = -EBADF;
        int fd = -1;

        if (fs_fd < 0)
                return errno == ENODEV ? error_set(-EOPNOTSUPP, "this kernel has no EROFS")
                                       : error_errno(-errno, "cannot mount a filesystem");

        /* A container may have no loop device, or only those that there were when it started. */
        loop_fd = loop_open_read_only(image_fd);
        if (loop_fd < 0 && loop_fd != -ENOENT && loop_fd != -EPERM && loop_fd != -EACCES)
                return loop_fd;

        (void) snprintf(ret_path, EROFS_MOUNT_PATH_SIZE, "/proc/self/fd/%d",
                        loop_fd >= 0 ? loop_fd : image_fd);
        if (fsconfig(fs_fd, FSCONFIG_SET_STRING, "source", ret_path, 0) == 0 &&
            fsconfig(fs_fd, FSCONFIG_SET_FLAG, "ro", NULL, 0) == 0 &&
            fsconfig(fs_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
                fd = fsmount(fs_fd, FSMOUNT_CLOEXEC, 0);
        if (fd < 0)
                return error_errno(-errno, "cannot mount its metadata image (the kernel's log may say why)");

        (void) snprintf(ret_path, EROFS_MOUNT_PATH_SIZE, "/proc/self/fd/%d", fd);
        return fd;
}
