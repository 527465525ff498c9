/* SPDX-License-Identifier: Apache-2.0 */
#include "job/inherited.h"

#include <fcntl.h>

#include "util.h"

static int next_fd(DIR *dir)
{
        for (const struct dirent *entry; dir && (entry = readdir(dir));)
                if (entry->d_name[0] != '.')
                        return (int) strtol(entry->d_name, NULL, 10);
        return -1;
}

void inherited_note(struct inherited *inherited)
{
        _cleanup_(closedirp) DIR *dir = opendir("/proc/self/fd");

        for (int fd; (fd = next_fd(dir)) >= 0;)
                if (fcntl(fd, F_GETFD) == 0)
                        *ARRAY_APPEND(inherited->fds, inherited->n) = fd;
}

void inherited_keep_only(const struct inherited *inherited)
{
        _cleanup_(closedirp) DIR *dir = inherited->n > 0 ? opendir("/proc/self/fd") : NULL;

        for (int fd; (fd = next_fd(dir)) >= 0;) {
                size_t i = 0;

                while (i < inherited->n && inherited->fds[i] != fd)
                        i++;
                if (i == inherited->n)
                        (void) fcntl(fd, F_SETFD, FD_CLOEXEC);
        }
}

void inherited_free(struct inherited *inherited)
{
        free(inherited->fds);
}
