/* SPDX-License-Identifier: Apache-2.0 */
#include "kernel/descriptors.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "common/cleanup.h"

/* Only the link's text is looked at, as a stat() of some other file might hang. */
static bool leads_to(const char *path, const char *name)
{
        char link[PATH_MAX] = "";
        const char *rest =
                readlink(path, link, sizeof(link) - 1) < 0 ? NULL : text_after(basename(link), name);

        return rest && (*rest == '\0' || strcmp(rest, " (deleted)") == 0);
}

/* Returns -1 at the end. */
static int next_number(DIR *dir)
{
        for (const struct dirent *entry; dir && (entry = readdir(dir));)
                if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9')
                        return (int) strtol(entry->d_name, NULL, 10);
        return -1;
}

int descriptors_each(const char *name, int (*visit)(void *userdata, int pid, int number, const char *path),
                     void *userdata)
{
        _cleanup_(closedirp) DIR *proc = opendir("/proc");
        char path[64];
        int r = 0;

        for (int pid; r == 0 && (pid = next_number(proc)) >= 0;) {
                _cleanup_(closedirp) DIR *fds = NULL;

                (void) snprintf(path, sizeof(path), "/proc/%d/fd", pid);
                fds = opendir(path);

                for (int number; r == 0 && (number = next_number(fds)) >= 0;) {
                        (void) snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, number);
                        r = leads_to(path, name) ? visit(userdata, pid, number, path) : 0;
                }
        }
        return r;
}
