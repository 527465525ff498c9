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

static uint64_t entered_usec = UINT64_MAX;

uint64_t private_mounts_since_usec(void)
{
        return entered_usec;
}

int enter_private_mounts(void)
{
        if (unshare(CLONE_NEWNS) < 0)
                return fail_errno(errno, "cannot make a mount namespace");
        entered_usec = now_usec(CLOCK_REALTIME);
        if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
                return fail_errno(errno, "cannot keep mounts from reaching the host");
        return 0;
}

void try_private_mounts(void)
{
        if (unshare(CLONE_NEWNS) == 0)
                (void) mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL);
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

bool mountpoint_is_loose(const lamina_mountpoint *mountpoint)
{
        return strncmp(lamina_mountpoint_path(mountpoint), "/proc/self/fd/", strlen("/proc/self/fd/")) == 0;
}

int mountpoint_copy(lamina_mountpoint *mountpoint)
{
        int fd = lamina_mountpoint_fd(mountpoint);

        if (fd < 0)
                return fd;

        fd = !lamina_mountpoint_path(mountpoint) || mountpoint_is_loose(mountpoint)
                     ? fcntl(fd, F_DUPFD_CLOEXEC, 0)
                     : open_tree(fd, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
        return fd < 0 ? -errno : fd;
}

static int make_place(const char *path)
{
        if (mkdir(path, 0700) < 0)
                return fail_errno(errno, "cannot make \"%s\" to mount the layer on (set TMPDIR)", path);
        return 0;
}

int attach_tree(lamina_mountpoint *mountpoint, const char *path)
{
        _cleanup_close_ int fd = mountpoint_copy(mountpoint);

        return make_place(path) ?: attach(fd, path);
}

int attach_scratch(const char *path)
{
        if (make_place(path) != 0)
                return EXIT_FAILURE;
        if (mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, "mode=711") < 0)
                return fail_errno(errno, "cannot mount a tmpfs on %s", path);
        return 0;
}

void detach_tree(const char *path)
{
        (void) umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW);
        (void) rmdir(path);
}

/* The kernel gives up on a ".." if anything on the machine is renamed or mounted at that moment. */
int tree_open(int tree_fd, const char *path, int flags)
{
        const struct open_how how = { .flags = O_CLOEXEC | flags,
                                      .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
        int fd;

        for (unsigned attempt = 0; (fd = (int) syscall(SYS_openat2, tree_fd, path, &how, sizeof(how))) < 0;
             attempt++)
                if (errno != EAGAIN || attempt == 1000)
                        return -errno;
        return fd;
}

int tree_make_directory(int tree_fd, const char *path)
{
        _cleanup_free_ char *above = format_string("%s", path), *last = format_string("%s", path);
        _cleanup_close_ int above_fd = -EBADF;
        int fd = tree_open(tree_fd, path, O_PATH | O_DIRECTORY);
        const char *parent = dirname(above);

        if (fd != -ENOENT || streq(parent, path))
                return fd;

        above_fd = tree_make_directory(tree_fd, parent);
        if (above_fd < 0)
                return above_fd;
        if (mkdirat(above_fd, basename(last), 0755) < 0 && errno != EEXIST)
                return -errno;
        return tree_open(tree_fd, path, O_PATH | O_DIRECTORY);
}

static int look_up(int tree_fd, const char *path, int flags)
{
        _cleanup_close_ int fd = tree_open(tree_fd, path, O_PATH | flags);

        return fd < 0 ? fd : 0;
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

        /* A job in place has no init layer of its own to bring this. */
        (void) mkdir("/proc", 0755);
        return provide_dev(device_fds) ?: attach(proc_fd, "/proc");
}
