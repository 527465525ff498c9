/* SPDX-License-Identifier: Apache-2.0 */
#include "kernel/erofs-mount.h"

#include <stdio.h>
#include <sys/mount.h>

#include "base/error.h"
#include "kernel/loop.h"

char *erofs_mount_path(int fd, char buffer[static EROFS_MOUNT_PATH_SIZE])
{
        (void) snprintf(buffer, EROFS_MOUNT_PATH_SIZE, "/proc/self/fd/%d", fd);
        return buffer;
}

static int mount_source(int source_fd)
{
        _cleanup_close_ int fs_fd = fsopen("erofs", FSOPEN_CLOEXEC);
        int fd = -1;

        if (fs_fd < 0)
                return errno == ENODEV ? error_set(-EOPNOTSUPP, "this kernel has no EROFS")
                                       : error_errno(-errno, "cannot mount a filesystem");

        if (fsconfig(fs_fd, FSCONFIG_SET_STRING, "source", EROFS_MOUNT_PATH(source_fd), 0) == 0 &&
            fsconfig(fs_fd, FSCONFIG_SET_FLAG, "ro", NULL, 0) == 0 &&
            fsconfig(fs_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
                fd = fsmount(fs_fd, FSMOUNT_CLOEXEC, 0);
        return fd < 0 ? error_errno(-errno, "cannot mount its metadata image (the kernel's log may say why)")
                      : fd;
}

int erofs_mount(int image_fd, bool alone)
{
        _cleanup_close_ int loop_fd = -EBADF;

        /* Not every kernel can mount a file, and none can one on tmpfs. */
        if (alone && !loop_is_attached(image_fd)) {
                KEEP_ERROR();
                const int fd = mount_source(image_fd);

                if (fd >= 0)
                        return fd;
        }

        /* A container may have no loop device, or only those that there were when it started. */
        loop_fd = loop_open_read_only(image_fd);
        if (loop_fd < 0 && loop_fd != -ENOENT && loop_fd != -EPERM && loop_fd != -EACCES)
                return loop_fd;
        return mount_source(loop_fd >= 0 ? loop_fd : image_fd);
}
