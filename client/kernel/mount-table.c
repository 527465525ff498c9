/* SPDX-License-Identifier: Apache-2.0 */
#include "kernel/mount-table.h"

#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/error.h"
#include "common/closed-stdio.h"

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

static int read_table(const char *path, mount_visitor visit, const void *userdata)
{
        GUARD_STDIO();
        static const char type[] = " - overlay ";
        FILE *file = fopen(path, "re");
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

        /* A part of the table must not pass for the whole: a mount that is not listed counts as gone. */
        if (r == 0 && !feof(file))
                r = error_errno(-errno, "cannot read the kernel's table of mounts");

        (void) fclose(file);
        return r;
}

int mount_table_each(mount_visitor visit, const void *userdata)
{
        return read_table("/proc/thread-self/mountinfo", visit, userdata);
}

int mount_table_each_of(pid_t pid, mount_visitor visit, const void *userdata)
{
        char path[32];

        (void) snprintf(path, sizeof(path), "/proc/%d/mountinfo", pid);
        return read_table(path, visit, userdata);
}

bool mount_table_is_of(const struct listed_overlay *listed, uint64_t layer_id, dev_t device)
{
        char source[32];

        (void) snprintf(source, sizeof(source), OVERLAY_SOURCE_FORMAT, layer_id);
        return listed->device == device && strcmp(listed->source, source) == 0;
}
