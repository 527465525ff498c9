/* SPDX-License-Identifier: Apache-2.0 */
#include "tar/path.h"

#include <stdbool.h>
#include <string.h>

#include "base/error.h"

#define SYMLINKS_MAX 40 /* as the kernel has it */

int path_clean(const char *path, char buffer[static PATH_MAX])
{
        const bool absolute = path[0] == '/';
        size_t used = 0;

        for (size_t length; *path; path += length + (path[length] == '/')) {
                length = strcspn(path, "/");

                if (length == 2 && path[0] == '.' && path[1] == '.') {
                        const char *slash = memrchr(buffer, '/', used);

                        if (used == 0 && !absolute)
                                return error_set(-EBADMSG, "its path climbs out of the layer");
                        used = slash ? slash - buffer : 0;
                } else if (length > 1 || (length == 1 && path[0] != '.')) {
                        if (used + (used > 0) + length >= PATH_MAX)
                                return error_set(-ENAMETOOLONG, "its path is longer than %d bytes",
                                                 PATH_MAX - 1);
                        if (used > 0)
                                buffer[used++] = '/';
                        memcpy(buffer + used, path, length);
                        used += length;
                }
        }

        buffer[used] = '\0';
        return 0;
}

int path_dots(const char *name, size_t length)
{
        return length <= 2 && strspn(name, ".") >= length ? (int) length : -1;
}

int path_follow(char path[static PATH_MAX], const char *rest, const char *target, unsigned *n_followed)
{
        char joined[PATH_MAX];

        if (++*n_followed > SYMLINKS_MAX)
                return error_set(-EBADMSG, "its path goes through a loop of symlinks");
        if (strlen(target) + strlen(rest) >= PATH_MAX)
                return error_set(-ENAMETOOLONG, "its path is longer than %d bytes", PATH_MAX - 1);

        (void) stpcpy(stpcpy(joined, target), rest);
        (void) stpcpy(path, joined);
        return 0;
}
