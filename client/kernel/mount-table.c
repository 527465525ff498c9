/* SPDX-License-Identifier: Apache-2.0 */
#include "kernel/mount-table.h"

#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/error.h"

/* The kernel writes white space and backslashes in a path as three octal digits. */
static void unescape(char *path)
{
        char *to = path;

        for (const char *from = path; *from; from++)
                if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
                        *to++ = (char) ((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
                        from += 3;
                } else
                        *to++ = *from;
        *to = '\0';
}

int mount_table_each(int (*visit)(const void *userdata, const struct listed_overlay *listed),
                     const void *userdata)
{
        static const char type[] = " - overlay ";
        FILE *file = fopen("/proc/thread-self/mountinfo", "re");
        _cleanup_free_ char *line = NULL;
        size_t capacity = 0;
        int r = 0;

        if (!file)
                return error_errno(-errno, "cannot read the kernel's table of mounts");

        while (r == 0 && getline(&line, &capacity, file) > 0) {
                char *rest = line, *fields[5], *minor, *source;
                struct listed_overlay listed;
                unsigned long major;

                for (size_t i = 0; i < ELEMENTSOF(fields); i++)
                        fields[i] = strsep(&rest, " ");
                source = rest ? strstr(rest, type) : NULL;
                if (!source)
                        continue;
                source += strlen(type);

                major = strtoul(fields[2], &minor, 10);
                unescape(fields[4]);
                listed.device = makedev(major, strtoul(minor + 1, NULL, 10));
                listed.path = fields[4];
                listed.source = strsep(&source, " ");
                r = visit(userdata, &listed);
        }

        (void) fclose(file);
        return r;
}
