/* SPDX-License-Identifier: Apache-2.0 */
#include "kernel/mount-table.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/error.h"
#include "base/text.h"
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
                listed.mount_id = strtoull(fields[0], NULL, 10);
                listed.device = makedev(major, strtoul(minor + 1, NULL, 10));
                listed.is_whole = strcmp(fields[3], "/") == 0;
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

char *mount_table_source(uint64_t layer_id, int store_fd, char buffer[static OVERLAY_SOURCE_SIZE])
{
        const int length = snprintf(buffer, OVERLAY_SOURCE_SIZE, "lamina:%" PRIu64, layer_id);
        struct stat st;

        if (store_fd >= 0 && fstat(store_fd, &st) == 0)
                (void) snprintf(buffer + length, OVERLAY_SOURCE_SIZE - length, ":%jx.%jx",
                                (uintmax_t) st.st_dev, (uintmax_t) st.st_ino);
        return buffer;
}

bool mount_table_is_of(const struct listed_overlay *listed, uint64_t layer_id, dev_t device)
{
        char source[OVERLAY_SOURCE_SIZE];
        const char *rest = text_after(listed->source, mount_table_source(layer_id, -EBADF, source));

        return listed->device == device && rest && (*rest == '\0' || *rest == ':');
}
