/* SPDX-License-Identifier: Apache-2.0 */
#include "images/output-file.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#include "laminactl.h"

static char *temporary_name(const char *target)
{
        _cleanup_free_ char *copy = format_string("%s", target);

        return format_string("%s/.laminactl-%d-%" PRIu64, dirname(copy), getpid(), now_usec(CLOCK_REALTIME));
}

static int open_beside(struct output_file *file, mode_t mode)
{
        _cleanup_free_ char *copy = format_string("%s", file->target);
        int fd = open(dirname(copy), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);

        if (fd >= 0 || errno != EOPNOTSUPP)
                return fd;

        file->temporary = temporary_name(file->target);
        return open(file->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
}

int output_file_open(struct output_file *file, const char *path)
{
        struct stat status;
        bool exists = stat(path, &status) >= 0;

        file->path = path;

        /* /dev/stdout may lead to a regular file that the shell has open. */
        if ((exists && !S_ISREG(status.st_mode)) || streq(path, "/dev/stdout") ||
            strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0 ||
            strncmp(path, "/proc/", strlen("/proc/")) == 0) {
                file->fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOCTTY);
        } else {
                file->target = realpath(path, NULL) ?: format_string("%s", path);
                file->fd = open_beside(file, exists ? status.st_mode & 0777 : 0666);
        }
        return file->fd < 0 ? fail_errno(errno, "cannot write \"%s\"", path) : 0;
}

static int give_name(struct output_file *file)
{
        _cleanup_free_ char *self = format_string("/proc/self/fd/%d", file->fd);

        /* A link cannot replace a file, so only then is there a moment with a second name. */
        if (!file->temporary) {
                if (linkat(AT_FDCWD, self, AT_FDCWD, file->target, AT_SYMLINK_FOLLOW) >= 0)
                        return 0;
                if (errno != EEXIST)
                        return -errno;

                file->temporary = temporary_name(file->target);
                if (linkat(AT_FDCWD, self, AT_FDCWD, file->temporary, AT_SYMLINK_FOLLOW) < 0)
                        return -errno;
        }
        return rename(file->temporary, file->target) < 0 ? -errno : 0;
}

int output_file_finish(struct output_file *file)
{
        int r = 0;

        if (file->target)
                r = fdatasync(file->fd) < 0 ? -errno : give_name(file);
        return r < 0 ? fail_errno(r, "cannot write \"%s\"", file->path) : 0;
}

void output_file_discard(struct output_file *file)
{
        closep(&file->fd);
        if (file->temporary)
                (void) unlink(file->temporary);
        free(file->temporary);
        free(file->target);
}
