/* SPDX-License-Identifier: Apache-2.0 */
#include "common/closed-stdio.h"

#include <fcntl.h>
#include <poll.h>

#include "common/fork-mutex.h"

#define N_STDIO 3

static unsigned n_guards, filled;

/* A symlink itself, since /dev/stdout would open any other file anew, and swallow the output. */
unsigned stdio_fill(void)
{
        unsigned bits = 0;
        int fd;

        while ((fd = open("/proc/self", O_PATH | O_NOFOLLOW | O_CLOEXEC)) >= 0 && fd < N_STDIO)
                bits |= 1U << fd;
        closep(&fd);
        return bits;
}

/* poll() takes a stand-in for closed too. So a guard that begins during another one is counted. */
bool stdio_guard_begin(void)
{
        struct pollfd fds[N_STDIO] = { { .fd = 0 }, { .fd = 1 }, { .fd = 2 } };

        if (poll(fds, N_STDIO, 0) >= 0 && !((fds[0].revents | fds[1].revents | fds[2].revents) & POLLNVAL))
                return false;

        LOCKED(&fork_mutex);
        n_guards++;
        filled |= stdio_fill();
        return true;
}

void stdio_guard_end(const bool *begun)
{
        const int saved = errno;

        if (!*begun)
                return;

        LOCKED(&fork_mutex);
        if (--n_guards > 0)
                return;

        /* The program may have put a file of its own there meanwhile. */
        for (int fd = 0; fd < N_STDIO; fd++)
                if ((filled & 1U << fd) && (fcntl(fd, F_GETFL) & O_PATH))
                        close(fd);
        filled = 0;
        errno = saved;
}

int stdio_move_above(int fd)
{
        _cleanup_close_ int low = fd >= 0 && fd < N_STDIO ? fd : -EBADF;

        return low < 0 ? fd : fcntl(low, F_DUPFD_CLOEXEC, N_STDIO);
}
