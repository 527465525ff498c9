/* SPDX-License-Identifier: Apache-2.0 */
#include "base/stream.h"

#include <limits.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/error.h"

static ssize_t fd_source_read(struct source *source, void *buffer, size_t size)
{
        struct pollfd input = { .fd = ((struct fd_source *) source)->fd, .events = POLLIN };
        ssize_t n;

        if (poll(&input, 1, 100) <= 0)
                return -EAGAIN;

        n = read(input.fd, buffer, size);
        if (n >= 0)
                return n;
        return errno == EINTR || errno == EAGAIN ? -EAGAIN : error_errno(-errno, "cannot read the input");
}

void fd_source_init(struct fd_source *source, int fd)
{
        *source = (struct fd_source){ .source.read = fd_source_read, .fd = fd };
}

static bool is_writable(int fd, int timeout_msec)
{
        return poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, timeout_msec) > 0;
}

/* Returns how much the descriptor takes without blocking, which may be nothing. */
static ssize_t write_some(struct fd_sink *sink, const void *data, size_t size)
{
        const struct iovec piece = { (void *) data, sink->in_pieces ? MIN(size, PIPE_BUF) : size };
        ssize_t n;

        if (sink->in_pieces && !is_writable(sink->fd, 0))
                return 0;

        n = pwritev2(sink->fd, &piece, 1, -1, sink->write_flags);
        if (n >= 0 || errno == EAGAIN || errno == EINTR)
                return MAX(n, 0);
        if (errno != EOPNOTSUPP || sink->write_flags == 0)
                return error_errno(-errno, "cannot write the output");

        /* Pipes take RWF_NOWAIT only since Linux 6.4. */
        sink->write_flags = 0;
        sink->in_pieces = true;
        return 0;
}

static int fd_sink_write(struct sink *base, const void *data, size_t size)
{
        struct fd_sink *sink = (struct fd_sink *) base;

        for (size_t done = 0; done < size;) {
                ssize_t n = write_some(sink, (const char *) data + done, size - done);
                int r;

                if (n < 0)
                        return (int) n;

                done += n;
                sink->written += n;
                if (done == size || (n > 0 && sink->in_pieces))
                        continue;

                do {
                        r = sink->stalled(sink->userdata);
                        if (r < 0)
                                return r;
                } while (!is_writable(sink->fd, 50));
        }
        return 0;
}

void fd_sink_init(struct fd_sink *sink, int fd, int (*stalled)(void *userdata), void *userdata)
{
        struct stat st;
        bool can_stall = fstat(fd, &st) >= 0 && (S_ISFIFO(st.st_mode) || S_ISSOCK(st.st_mode));

        *sink = (struct fd_sink){
                .sink.write = fd_sink_write,
                .fd = fd,
                .write_flags = can_stall ? RWF_NOWAIT : 0,
                .in_pieces = isatty(fd),
                .stalled = stalled,
                .userdata = userdata,
        };
}
