/* SPDX-License-Identifier: Apache-2.0 */
#include "shm/crash.h"

#ifdef LAMINA_CRASH_POINTS

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_due(const char *variable, const char *name, atomic_ulong *count)
{
        const char *wanted = getenv(variable);
        size_t length;

        if (!wanted)
                return false;

        length = strcspn(wanted, ":");
        if (wanted[0] != '*' && (strncmp(wanted, name, length) != 0 || name[length] != '\0'))
                return false;

        return ++*count == (wanted[length] ? strtoul(wanted + length + 1, NULL, 10) : 1);
}

void crash_point(const char *name)
{
        static atomic_ulong crashes, stops;
        const char *log = getenv("LAMINA_CRASH_LOG");
        int saved = errno;

        if (log) {
                int fd = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

                if (fd >= 0) {
                        (void) dprintf(fd, "%s\n", name);
                        close(fd);
                }
        }

        if (is_due("LAMINA_CRASH_AT", name, &crashes))
                (void) raise(SIGKILL);
        if (is_due("LAMINA_STOP_AT", name, &stops))
                (void) raise(SIGSTOP);
        errno = saved;
}

#endif
