/* SPDX-License-Identifier: Apache-2.0 */
#undef _FORTIFY_SOURCE
#include "rig/faults.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#pragma GCC visibility push(default)

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names. */

struct faults *faults;

/* What the table had where it was written since its last flush. */
static struct {
        off_t offset;
        char bytes[512];
} unflushed[64];
static unsigned n_unflushed;

static bool is_named(int fd, const char *part)
{
        char path[32], target[256] = "";

        (void) snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
        return readlink(path, target, sizeof(target) - 1) > 0 && strstr(target, part);
}

static bool is_table(int fd)
{
        return is_named(fd, "/store/records");
}

static bool fails_as(enum call_kind kind, int fd, const char *call)
{
        unsigned n;

        if (!faults || faults->first == 0 || kind < faults->least ||
            (faults->only && strcmp(call, faults->only) != 0) || !is_named(fd, "/tmp/world-"))
                return false;

        n = ++faults->n_calls;
        if (n < faults->first || (n > faults->first && !faults->lasting))
                return false;

        if (n == faults->first)
                (void) snprintf(faults->failed, sizeof(faults->failed), "%s", call);
        if (faults->deadly)
                (void) raise(SIGKILL);
        errno = faults->error;
        return true;
}

static bool fails(int fd, const char *call)
{
        return fails_as(CALL_WRITES, fd, call);
}

/* The kernel reports a lost write once, and then calls the page clean. So a second flush saves nothing. */
static void lose_writes(int fd)
{
        while (n_unflushed > 0) {
                n_unflushed--;
                (void) syscall(SYS_pwrite64, fd, unflushed[n_unflushed].bytes, 512,
                               unflushed[n_unflushed].offset);
        }
        errno = faults->error;
}

static int flush(int fd, long number, const char *call)
{
        static int failed_fd;
        bool table = faults && is_table(fd);

        if (faults && (table ? faults->skip_table_flushes : faults->skip_tree_flushes))
                return 0;

        if (fails_as(CALL_FLUSHES, fd, call)) {
                failed_fd = fd;
                if (table)
                        lose_writes(fd);
                else
                        faults->lost_tree = true;
                return -1;
        }

        /* libext2fs and the library both have a new volume open, and the kernel tells each of a loss. */
        if (faults && faults->lost_tree && is_named(fd, "/volume") && fd != failed_fd) {
                errno = faults->error;
                return -1;
        }

        if (table)
                n_unflushed = 0;
        return (int) syscall(number, fd);
}

int fsync(int fd)
{
        return flush(fd, SYS_fsync, "fsync");
}

int fdatasync(int fd)
{
        return flush(fd, SYS_fdatasync, "fdatasync");
}

int syncfs(int fd)
{
        return flush(fd, SYS_syncfs, "syncfs");
}

ssize_t write(int fd, const void *data, size_t size)
{
        return fails(fd, "write") ? -1 : syscall(SYS_write, fd, data, size);
}

/* One that fails has written half, as at the edge of a full or a bad block. */
ssize_t pwrite(int fd, const void *data, size_t size, off_t offset)
{
        if (faults && size == 512 && n_unflushed < 64 && is_table(fd) &&
            pread(fd, unflushed[n_unflushed].bytes, size, offset) == 512)
                unflushed[n_unflushed++].offset = offset;

        if (!fails(fd, "pwrite"))
                return syscall(SYS_pwrite64, fd, data, size, offset);

        if (faults->n_calls == faults->first)
                (void) syscall(SYS_pwrite64, fd, data, size / 2, offset);
        errno = faults->error;
        return -1;
}

int fallocate(int fd, int mode, off_t offset, off_t size)
{
        return fails(fd, "fallocate") ? -1 : (int) syscall(SYS_fallocate, fd, mode, offset, size);
}

int openat(int dir_fd, const char *path, int flags, ...)
{
        va_list arguments;
        mode_t mode = 0;

        va_start(arguments, flags);
        if ((flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE)
                mode = va_arg(arguments, mode_t);
        va_end(arguments);

        if ((flags & O_CREAT) && faccessat(dir_fd, path, F_OK, 0) < 0 && fails(dir_fd, "openat"))
                return -1;
        return (int) syscall(SYS_openat, dir_fd, path, flags, mode);
}

int mkdirat(int dir_fd, const char *path, mode_t mode)
{
        return fails(dir_fd, "mkdirat") ? -1 : (int) syscall(SYS_mkdirat, dir_fd, path, mode);
}

int symlinkat(const char *target, int dir_fd, const char *path)
{
        return fails(dir_fd, "symlinkat") ? -1 : (int) syscall(SYS_symlinkat, target, dir_fd, path);
}

int renameat2(int from_fd, const char *from, int to_fd, const char *to, unsigned flags)
{
        return fails(to_fd, "rename") ? -1 : (int) syscall(SYS_renameat2, from_fd, from, to_fd, to, flags);
}

int renameat(int from_fd, const char *from, int to_fd, const char *to)
{
        return renameat2(from_fd, from, to_fd, to, 0);
}

int ftruncate(int fd, off_t size)
{
        return fails(fd, "ftruncate") ? -1 : (int) syscall(SYS_ftruncate, fd, size);
}

#define CHANGE(call, fd, ...)                                                                                \
        (fails_as(CALL_CHANGES, fd, #call) ? -1 : (int) syscall(SYS_##call, fd, __VA_ARGS__))

int unlinkat(int dir_fd, const char *path, int flags)
{
        return CHANGE(unlinkat, dir_fd, path, flags);
}

int fchmod(int fd, mode_t mode)
{
        return CHANGE(fchmod, fd, mode);
}

int fchown(int fd, uid_t uid, gid_t gid)
{
        return CHANGE(fchown, fd, uid, gid);
}

int fchownat(int dir_fd, const char *path, uid_t uid, gid_t gid, int flags)
{
        return CHANGE(fchownat, dir_fd, path, uid, gid, flags);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
