/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/stream.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/thread.h"

/* Returns false once the thread is to stop. */
static bool await(struct stream *stream, int fd, short events)
{
        struct pollfd fds[] = { { .fd = fd, .events = events }, { .fd = stream->stop, .events = POLLIN } };

        while (poll(fds, ELEMENTSOF(fds), -1) < 0)
                continue;
        return !fds[1].revents;
}

/* Returns 1 at the end of the input, and 0 if it was stopped. */
static int copy(struct stream *stream)
{
        char buffer[16 * PIPE_BUF];

        while (await(stream, stream->from, POLLIN)) {
                ssize_t size = read(stream->from, buffer, sizeof(buffer)), n = 0;

                if (size == 0 || (size < 0 && errno != EAGAIN))
                        return size < 0 ? -errno : 1;

                /* What polls writable takes this much without blocking. */
                for (ssize_t sent = 0; sent < size && await(stream, stream->to, POLLOUT); sent += MAX(n, 0)) {
                        n = write(stream->to, buffer + sent, (size_t) MIN(size - sent, PIPE_BUF));
                        if (n < 0 && errno != EAGAIN)
                                return -errno;
                }
        }
        return 0;
}

static void *relay(void *argument)
{
        struct stream *stream = argument;
        int r = copy(stream);

        /* Otherwise the pipe stays open, or the service would take it for the end of the input. */
        if (r > 0 && stream->to == stream->pipe[1]) {
                (void) eventfd_write(stream->complete, 1);
                closep(&stream->pipe[1]);
        }
        atomic_store(&stream->result, r);
        return NULL;
}

static void close_descriptors(struct stream *stream)
{
        closep(&stream->pipe[0]);
        closep(&stream->pipe[1]);
        closep(&stream->stop);
        closep(&stream->complete);
}

int stream_open(struct stream *stream, int fd, bool is_output)
{
        struct stat st;
        int r;

        *stream = (struct stream){ .fd = fd, .complete = -EBADF, .pipe = { -EBADF, -EBADF }, .stop = -EBADF };
        if (fstat(fd, &st) < 0)
                return error_errno(-errno, "cannot use descriptor %d", fd);
        if (S_ISREG(st.st_mode) || S_ISFIFO(st.st_mode))
                return 0;

        stream->stop = eventfd(0, EFD_CLOEXEC);
        if (!is_output)
                stream->complete = eventfd(0, EFD_CLOEXEC);
        if (stream->stop < 0 || (!is_output && stream->complete < 0) || pipe2(stream->pipe, O_CLOEXEC) < 0) {
                r = error_errno(-errno, "cannot make a pipe to the service");
        } else {
                stream->fd = stream->pipe[is_output];
                stream->from = is_output ? stream->pipe[0] : fd;
                stream->to = is_output ? fd : stream->pipe[1];
                r = thread_start(&stream->thread, relay, stream);
        }

        stream->relayed = r >= 0;
        if (r < 0)
                close_descriptors(stream);
        return r;
}

int stream_close(struct stream *stream, int result)
{
        bool is_output = stream->from == stream->pipe[0];

        if (!stream->relayed)
                return result;

        /* Output that the service has finished writing may still be in the pipe. */
        if (is_output && result >= 0)
                closep(&stream->pipe[1]);
        else
                (void) eventfd_write(stream->stop, 1);

        pthread_join(stream->thread, NULL);
        close_descriptors(stream);
        if (stream_has_failed(stream))
                return error_errno(stream->result, "cannot %s",
                                   is_output ? "write the output" : "read the input");
        return result;
}
