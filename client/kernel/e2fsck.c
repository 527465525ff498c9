/* SPDX-License-Identifier: Apache-2.0 */
#include "kernel/e2fsck.h"

#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/error.h"
#include "base/io.h"
#include "base/text.h"

#define E2FSCK "/sbin/e2fsck"

/* The bits of its exit status that leave the filesystem sound. */
#define STATUS_CORRECTED 3

static int spawn(int image_fd, int report_fd, bool repair, pid_t *ret)
{
        const char *const arguments[] = { "e2fsck", repair ? "-fy" : "-fn", "/proc/self/fd/0", NULL };
        posix_spawn_file_actions_t actions;
        int r;

        posix_spawn_file_actions_init(&actions);
        r = posix_spawn_file_actions_adddup2(&actions, image_fd, STDIN_FILENO);
        r = r ?: posix_spawn_file_actions_adddup2(&actions, report_fd, STDOUT_FILENO);
        r = r ?: posix_spawn_file_actions_adddup2(&actions, report_fd, STDERR_FILENO);
        r = r ?: posix_spawn(ret, E2FSCK, &actions, NULL, (char *const *) arguments, (char *const[]){ NULL });
        posix_spawn_file_actions_destroy(&actions);
        return -r;
}

/* Its report begins with its version, and has a heading for each pass. */
static int explain(int report_fd, int status)
{
        char report[2048] = "", *rest = report;

        if (WIFSIGNALED(status))
                return error_set(-EINTR, "e2fsck was ended by signal %d", WTERMSIG(status));

        (void) pread_all(report_fd, report, sizeof(report) - 1, 0);
        for (const char *line; (line = strsep(&rest, "\n"));)
                if (*line && !text_after(line, "e2fsck 1.") && !text_after(line, "Pass "))
                        return error_set(-EUCLEAN, "e2fsck says \"%s\"", line);
        return error_set(-EUCLEAN, "e2fsck exits with status %d", WEXITSTATUS(status));
}

int e2fsck_run(int image_fd, bool repair)
{
        _cleanup_close_ int report_fd = memfd_create("e2fsck", MFD_CLOEXEC);
        int status = 0, r;
        pid_t pid = 0;

        r = report_fd < 0 ? -errno : spawn(image_fd, report_fd, repair, &pid);
        if (r < 0)
                return error_errno(r, "cannot run " E2FSCK ", of the package e2fsprogs");
        if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
                return error_errno(-errno, "cannot learn how e2fsck ended (is SIGCHLD ignored?)");

        return WIFEXITED(status) && !(WEXITSTATUS(status) & ~STATUS_CORRECTED) ? 0
                                                                               : explain(report_fd, status);
}
