/* SPDX-License-Identifier: Apache-2.0 */
#include "kernel/id-map.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "base/error.h"
#include "kernel/clone.h"
#include "kernel/host.h"

/* The kernel takes a map of less than a page, which this many lines and the mounter's cannot exceed. */
#define RANGES_MAX 120
#define MAP_TEXT_SIZE 4096
#define CHILD_STACK_SIZE 16384

static bool overlap(uint32_t a, uint32_t a_count, uint32_t b, uint32_t b_count)
{
        return a < b + b_count && b < a + a_count;
}

static int check_map(const char *kind, const struct lamina_id_range *map, size_t n)
{
        bool has_root = n == 0;

        if (n > 0 && !map)
                return error_set(-EINVAL, "the %s map is NULL", kind);
        if (n > RANGES_MAX)
                return error_set(-EINVAL, "the %s map has more than %d ranges", kind, RANGES_MAX);

        for (const struct lamina_id_range *range = map; n > 0 && range < map + n; range++) {
                const char *fault = NULL;

                if (range->count == 0)
                        fault = "is empty";
                else if (range->count > UINT32_MAX - range->inside ||
                         range->count > UINT32_MAX - range->outside)
                        fault = "goes past the highest id";
                for (const struct lamina_id_range *other = map; !fault && other < range; other++)
                        if (overlap(range->inside, range->count, other->inside, other->count) ||
                            overlap(range->outside, range->count, other->outside, other->count))
                                fault = "overlaps another";
                if (fault)
                        return error_set(-EINVAL, "the %s range %" PRIu32 ":%" PRIu32 ":%" PRIu32 " %s", kind,
                                         range->inside, range->outside, range->count, fault);

                has_root = has_root || range->inside == 0;
        }

        /* Not even root gets into a directory whose owner is not mapped, and the store's own are root's. */
        return has_root ? 0 : error_set(-EINVAL, "the %s map has no range for the layer's id 0", kind);
}

int id_map_check(const struct lamina_mount_options *options)
{
        return check_map("uid", options->uid_map, options->n_uid_map)
                       ?: check_map("gid", options->gid_map, options->n_gid_map);
}

static int format_range(char *at, struct lamina_id_range range)
{
        return sprintf(at, "%" PRIu32 " %" PRIu32 " %" PRIu32 "\n", range.inside, range.outside, range.count);
}

static int write_map(int process_fd, const char *kind, const struct lamina_id_range *map, size_t n,
                     uint32_t mounter)
{
        static const struct lamina_id_range identity = { 0, 0, UINT32_MAX };
        bool has_mounter = false, has_spare = true;
        char text[MAP_TEXT_SIZE], name[16];
        _cleanup_close_ int fd = -EBADF;
        size_t length = 0;

        for (size_t i = 0; i < (n ?: 1); i++) {
                struct lamina_id_range range = n > 0 ? map[i] : identity;

                has_mounter = has_mounter || overlap(range.outside, range.count, mounter, 1);
                has_spare = has_spare && !overlap(range.inside, range.count, ID_MAP_MOUNTER, 1);
                length += format_range(text + length, range);
        }
        if (!has_mounter && !has_spare)
                return error_set(-EINVAL, "the %s map uses the layer's id %" PRIu32 ", which is reserved",
                                 kind, ID_MAP_MOUNTER);
        if (!has_mounter)
                length += format_range(text + length, (struct lamina_id_range){ ID_MAP_MOUNTER, mounter, 1 });

        (void) snprintf(name, sizeof(name), "%s_map", kind);
        fd = openat(process_fd, name, O_WRONLY | O_CLOEXEC);
        if (fd < 0 || write(fd, text, length) < 0)
                return error_errno(-errno, "cannot set up the %s map", kind);
        return 0;
}

static int open_mapped_namespace(int process_fd, const struct lamina_mount_options *options)
{
        int r;

        r = write_map(process_fd, "uid", options->uid_map, options->n_uid_map, geteuid())
                    ?: write_map(process_fd, "gid", options->gid_map, options->n_gid_map, getegid());
        if (r < 0)
                return r;

        r = openat(process_fd, "ns/user", O_RDONLY | O_CLOEXEC);
        return r < 0 ? error_errno(-errno, "cannot open the id map's user namespace") : r;
}

/* Its pid would name another process, where /proc is that of an outer PID namespace. */
static int open_self(void *ret)
{
        const long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self", O_PATH | O_DIRECTORY | O_CLOEXEC);

        *(int *) ret = fd < 0 ? -errno : (int) fd;
        return 0;
}

/*
 * Only a new process can make a user namespace, and its zombie keeps it. This one copies no memory and no
 * descriptor, and runs no handler. It has no exit signal, so the program gets no SIGCHLD, and neither its
 * wait() nor SIG_IGN takes the zombie away.
 */
static pid_t make_zombie(int *ret_process_fd)
{
        _Alignas(64) char stack[CHILD_STACK_SIZE];
        sigset_t all, before;
        pid_t pid;

        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        pid = clone_plainly(open_self, stack + sizeof(stack),
                            CLONE_NEWUSER | CLONE_VM | CLONE_VFORK | CLONE_FILES, ret_process_fd);
        pid = pid < 0 ? -errno : pid;
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        return pid;
}

int id_map_open(const struct lamina_mount_options *options)
{
        _cleanup_close_ int process_fd = -ESRCH;
        pid_t pid;
        int fd;

        if (host_is_rootless())
                return error_set(-EPERM, "only the host's root can map a mount's ids");

        pid = make_zombie(&process_fd);
        if (pid < 0)
                return error_errno(pid, "cannot make a user namespace for the id map (see the sysctl "
                                        "user.max_user_namespaces)");

        fd = process_fd < 0 ? error_errno(process_fd, "cannot open /proc/self for the id map")
                            : open_mapped_namespace(process_fd, options);
        while (waitpid(pid, NULL, __WCLONE) < 0 && errno == EINTR)
                continue;
        return fd;
}

int id_map_apply(int mount_fd, int namespace_fd)
{
        struct mount_attr attributes = { .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = namespace_fd };
        struct statfs st;

        if (mount_setattr(mount_fd, "", AT_EMPTY_PATH, &attributes, sizeof(attributes)) == 0)
                return 0;
        if (errno != EINVAL)
                return error_errno(-errno, "cannot map its ids");

        if (fstatfs(mount_fd, &st) == 0 && st.f_type == TMPFS_MAGIC)
                return error_set(-EOPNOTSUPP, "its files are in memory, and tmpfs takes an id map only from "
                                              "Linux 6.3 on (upgrade the kernel, or keep it on a disk)");
        return error_set(-EOPNOTSUPP, "this kernel cannot map ids on the store's filesystem");
}
