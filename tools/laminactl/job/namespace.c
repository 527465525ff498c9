/* SPDX-License-Identifier: Apache-2.0 */
#include "job/namespace.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "output/message.h"

/* Bound from the host, as a user namespace can neither make nodes nor mount the host's processes anew. */
static const char *const devices[] = {
        "/dev/full", "/dev/null", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero",
};

static const char *const links[][2] = {
        { "/dev/fd", "/proc/self/fd" },       { "/dev/stdin", "/proc/self/fd/0" },
        { "/dev/stdout", "/proc/self/fd/1" }, { "/dev/stderr", "/proc/self/fd/2" },
        { "/dev/ptmx", "pts/ptmx" },
};

int enter_private_mounts(void)
{
        if (unshare(CLONE_NEWNS) < 0)
                return fail_errno(errno, "cannot make a mount namespace");
        if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
                return fail_errno(errno, "cannot keep mounts from reaching the host");
        return 0;
}

static int copy_mount(const char *path)
{
        int fd = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);

        return fd < 0 ? -errno : fd;
}

static int attach(int fd, const char *path)
{
        if (fd < 0 || move_mount(fd, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) < 0)
                return fail_errno(fd < 0 ? fd : errno, "cannot provide %s", path);
        return 0;
}

int attach_tree(int fd, const char *path)
{
        if (mkdir(path, 0700) < 0)
                return fail_errno(errno, "cannot make \"%s\" to mount the layer on (set TMPDIR)", path);
        return attach(fd, path);
}

void detach_tree(const char *path)
{
        (void) umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW);
        (void) rmdir(path);
}

static int look_up(int tree_fd, const char *path, unsigned flags)
{
        const struct open_how how = { .flags = O_PATH | O_CLOEXEC | flags, .resolve = RESOLVE_IN_ROOT };
        _cleanup_close_ int fd = (int) syscall(SYS_openat2, tree_fd, path, &how, sizeof(how));

        return fd < 0 ? -errno : 0;
}

bool tree_lacks(const char *tree, const char *path)
{
        _cleanup_close_ int tree_fd = open(tree, O_PATH | O_CLOEXEC);
        _cleanup_free_ char *copy = format_string("/%s", path);
        char *above = copy;
        bool missing = false;

        for (; look_up(tree_fd, above, O_NOFOLLOW) == -ENOENT; above = dirname(above))
                missing = true;
        return missing && look_up(tree_fd, above, O_DIRECTORY) == 0;
}

static int mount_new(const char *path, const char *type, const char *options)
{
        if ((mkdir(path, 0755) < 0 && errno != EEXIST) || mount(type, path, type, MS_NOSUID, options) < 0)
                return fail_errno(errno, "cannot provide %s", path);
        return 0;
}

static int provide_dev(const int *device_fds)
{
        if (mount_new("/dev", "tmpfs", "mode=755") || mount_new("/dev/shm", "tmpfs", "mode=1777") ||
            mount_new("/dev/pts", "devpts", "newinstance,ptmxmode=666,mode=620"))
                return EXIT_FAILURE;

        for (size_t i = 0; i < ELEMENTSOF(devices); i++) {
                if (device_fds[i] == -ENOENT)
                        continue;
                if (mknod(devices[i], S_IFREG, 0) < 0)
                        return fail_errno(errno, "cannot provide %s", devices[i]);
                if (attach(device_fds[i], devices[i]) != 0)
                        return EXIT_FAILURE;
        }
        for (size_t i = 0; i < ELEMENTSOF(links); i++)
                if (symlink(links[i][1], links[i][0]) < 0)
                        return fail_errno(errno, "cannot provide %s", links[i][0]);
        return 0;
}

/* The descriptors close when the program starts. */
int enter_root(const char *path)
{
        int proc_fd = copy_mount("/proc"), device_fds[ELEMENTSOF(devices)];

        for (size_t i = 0; i < ELEMENTSOF(devices); i++)
                device_fds[i] = copy_mount(devices[i]);

        /* Before any path of the tree is used, so that its symbolic links lead nowhere else. */
        if (chdir(path) < 0 || chroot(".") < 0)
                return fail_errno(errno, "cannot enter the layer");

        return provide_dev(device_fds) ?: attach(proc_fd, "/proc");
}
