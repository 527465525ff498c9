/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include_next <dirent.h>

#include <limits.h>
#include <stdio.h>

/* musl has only the 64-bit forms, under the plain names. */
#undef getdents64
#define getdents64(fd, buffer, size) getdents(fd, (void *) (buffer), size)
#define dirent64 dirent

/* For a real descriptor and a relative path only. */
#define scandirat musl_scandirat
static inline int scandirat(int dir_fd, const char *path, struct dirent ***ret,
                            int (*keep)(const struct dirent *),
                            int (*compare)(const struct dirent **, const struct dirent **))
{
        char whole[PATH_MAX + 32];

        (void) snprintf(whole, sizeof(whole), "/proc/self/fd/%d/%s", dir_fd, path);
        return scandir(whole, ret, keep, compare);
}
