/* SPDX-License-Identifier: Apache-2.0 */
#include "base/io.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

/* After <sys/xattr.h>, whose flags it would define too. */
#include <linux/xattr.h>

#include "common/cleanup.h"
#include "common/closed-stdio.h"

int write_all(int fd, const void *data, size_t size)
{
        for (size_t done = 0; done < size;) {
                ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *) data + done, size - done));

                if (n <= 0)
                        return n < 0 ? -errno : -EIO;
                done += n;
        }
        return 0;
}

int pwrite_all(int fd, const void *data, size_t size, uint64_t offset)
{
        for (size_t done = 0; done < size;) {
                ssize_t n = TEMP_FAILURE_RETRY(
                        pwrite(fd, (const char *) data + done, size - done, (off_t) (offset + done)));

                if (n <= 0)
                        return n < 0 ? -errno : -EIO;
                done += n;
        }
        return 0;
}

bool is_zeros(const void *data, size_t size)
{
        const char *bytes = data;

        return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

int pwrite_sparsely(int fd, const void *data, size_t size, uint64_t offset, uint64_t *end)
{
        const char *bytes = data;
        size_t start = 0;

        for (size_t at = 0, length; start < size; at += length) {
                length = MIN(size - at, HOLE_UNIT - (offset + at) % HOLE_UNIT);
                if (!is_zeros(bytes + at, length))
                        continue;

                if (at > start) {
                        int r = pwrite_all(fd, bytes + start, at - start, offset + start);

                        if (r < 0)
                                return r;
                        *end = offset + at;
                }
                start = at + length;
        }
        return 0;
}

ssize_t pread_all(int fd, void *buffer, size_t size, uint64_t offset)
{
        size_t done = 0;

        while (done < size) {
                ssize_t n = TEMP_FAILURE_RETRY(
                        pread(fd, (char *) buffer + done, size - done, (off_t) (offset + done)));

                if (n < 0)
                        return -errno;
                if (n == 0)
                        break;
                done += n;
        }
        return (ssize_t) done;
}

int file_read(int dir_fd, const char *path, size_t max_size, char **ret, size_t *ret_size)
{
        GUARD_STDIO();
        _cleanup_close_ int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        struct stat st;
        char *data;
        ssize_t n;

        if (fd < 0 || fstat(fd, &st) < 0)
                return -errno;
        if (!S_ISREG(st.st_mode))
                return S_ISDIR(st.st_mode) ? -EISDIR : -EINVAL;
        if ((uint64_t) st.st_size > max_size)
                return -EFBIG;

        data = malloc(st.st_size + 1);
        if (!data)
                return -ENOMEM;

        n = pread_all(fd, data, st.st_size, 0);
        if (n < 0) {
                free(data);
                return (int) n;
        }

        data[n] = '\0';
        *ret = data;
        if (ret_size)
                *ret_size = n;
        return 0;
}

int file_write_flushed(int dir_fd, const char *path, const void *data, size_t size)
{
        GUARD_STDIO();
        _cleanup_close_ int fd = -EBADF;
        int r;

        fd = openat(dir_fd, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
        if (fd < 0)
                return -errno;

        r = write_all(fd, data, size);
        if (r < 0)
                return r;
        return fsync(fd) < 0 ? -errno : 0;
}

int directory_flush(int dir_fd, const char *path)
{
        _cleanup_close_ int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

int open_resolved(int dir_fd, const char *path, int flags, mode_t mode, uint64_t resolve)
{
        struct open_how how = { .flags = (unsigned) flags | O_CLOEXEC, .mode = mode, .resolve = resolve };

        /* EAGAIN says that a rename or a mount, anywhere, raced with the lookup of a "..". */
        for (unsigned attempt = 0;; attempt++) {
                int fd = stdio_move_above((int) syscall(SYS_openat2, dir_fd, path, &how, sizeof(how)));

                if (fd >= 0)
                        return fd;
                if ((errno != EAGAIN && errno != EINTR) || attempt == 1000)
                        return -errno;
        }
}

int directory_open(int dir_fd, const char *path)
{
        return open_resolved(dir_fd, path, O_RDONLY | O_DIRECTORY, 0,
                             RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
}

bool directory_passes_on(int fd)
{
        struct stat st;

        return fstat(fd, &st) < 0 || (st.st_mode & S_ISGID) ||
               fgetxattr(fd, XATTR_NAME_POSIX_ACL_DEFAULT, NULL, 0) > 0;
}

int directory_drop_inherited(int dir_fd, const char *path, mode_t mode)
{
        _cleanup_close_ int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        struct stat st;

        if (fd < 0 || fstat(fd, &st) < 0)
                return -errno;
        if ((st.st_mode & S_ISGID) && (fchown(fd, -1, getegid()) < 0 || fchmod(fd, mode) < 0))
                return -errno;
        if (fgetxattr(fd, XATTR_NAME_POSIX_ACL_DEFAULT, NULL, 0) <= 0)
                return 0;

        /* The default one goes last, so that whoever follows a dead client does all of this again. */
        if ((fremovexattr(fd, XATTR_NAME_POSIX_ACL_ACCESS) < 0 && errno != ENODATA) || fchmod(fd, mode) < 0)
                return -errno;
        return fremovexattr(fd, XATTR_NAME_POSIX_ACL_DEFAULT) < 0 && errno != ENODATA ? -errno : 0;
}
