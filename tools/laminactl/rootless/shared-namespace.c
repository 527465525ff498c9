/* SPDX-License-Identifier: Apache-2.0 */
#include "rootless/shared-namespace.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/file.h>

#include "output/message.h"
#include "rootless/user-namespace.h"

#define TURN_ATTEMPTS 1000
#define TURN_PAUSE_USEC 2000

/* Of jobs that start together, one makes the namespace. One that is stopped meanwhile only delays the others.
 */
static void await_turn(int root_fd)
{
        for (unsigned i = 0;
             i < TURN_ATTEMPTS && flock(root_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK; i++)
                usleep(TURN_PAUSE_USEC);
}

static pid_t find_job(int root_fd)
{
        struct flock lock = { .l_type = F_WRLCK, .l_len = 1 };

        return fcntl(root_fd, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK ? 0 : lock.l_pid;
}

static bool join_job(int root_fd)
{
        for (pid_t job; (job = find_job(root_fd)) > 0;) {
                _cleanup_free_ char *path = format_string("/proc/%d/ns/user", job);
                _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);

                /* If it has ended meanwhile, its pid may be another process's. */
                if (find_job(root_fd) == job)
                        return fd >= 0 && setns(fd, CLONE_NEWUSER) == 0;
        }
        return false;
}

int shared_namespace_enter(const char *root, bool is_job)
{
        _cleanup_close_ int root_fd = root ? open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -EBADF;
        int r;

        if (root_fd < 0)
                return user_namespace_enter();

        if (is_job)
                await_turn(root_fd);
        if (join_job(root_fd))
                r = unshare(CLONE_NEWNS) < 0 ? fail_errno(errno, "cannot make a mount namespace") : 0;
        else
                r = user_namespace_enter();
        if (r != 0 || !is_job)
                return r;

        /* The lock lasts as long as the descriptor, which therefore stays open. */
        (void) fcntl(root_fd, F_SETLK, &(struct flock){ .l_type = F_RDLCK, .l_len = 1 });
        (void) flock(TAKE_FD(root_fd), LOCK_UN);
        return 0;
}
