/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/process.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "common/cleanup.h"

/* Counted from the end of the command's name, which may itself hold spaces and brackets. */
#define START_TIME_FIELD 20

int process_find(pid_t pid, struct process *ret)
{
        char path[32], text[1024] = "";
        _cleanup_close_ int fd = -EBADF;
        const char *field;

        (void) snprintf(path, sizeof(path), "/proc/%d/stat", pid);
        fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
                return errno == ENOENT ? -ESRCH : -errno;

        field = strrchr(text, ')');
        for (int i = 0; field && i < START_TIME_FIELD; i++)
                field = strchr(field + 1, ' ');
        if (!field)
                return -EBADMSG;

        *ret = (struct process){ pid, strtoull(field, NULL, 10) };
        return 0;
}

int process_open(struct process process)
{
        _cleanup_close_ int fd = (int) syscall(SYS_pidfd_open, process.pid, 0);
        struct process now = { 0 };
        int r;

        /* The pid may have gone to a thread, which has no such descriptor. */
        if (fd < 0)
                return errno == EINVAL || errno == ENOENT ? -ESRCH : -errno;

        r = process_find(process.pid, &now);
        if (r < 0)
                return r;
        return now.start_time == process.start_time ? TAKE_FD(fd) : -ESRCH;
}

char *process_format(struct process process, char buffer[static PROCESS_NAME_SIZE])
{
        (void) snprintf(buffer, PROCESS_NAME_SIZE, "%d.%" PRIu64, process.pid, process.start_time);
        return buffer;
}

bool process_parse(const char *name, struct process *ret)
{
        struct process process;
        char *rest;

        process.pid = (pid_t) strtol(name, &rest, 10);
        process.start_time = strtoull(rest + (*rest == '.'), NULL, 10);
        if (strcmp(name, PROCESS_NAME(process)) != 0)
                return false;

        *ret = process;
        return true;
}
