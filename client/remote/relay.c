/* SPDX-License-Identifier: Apache-2.0 */
#include "remote/relay.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "base/thread.h"

#define PIPE_SIZE (1 << 20)
#define COPY_SIZE (128 << 10)

static bool is_input(const struct relay *relay)
{
        return relay->complete >= 0;
}

static int check_stop(void *userdata)
{
        return atomic_load(&((struct relay *) userdata)->stop) ? -ECANCELED : 0;
}

static int copy(struct relay *relay)
{
        _cleanup_free_ char *buffer = malloc(COPY_SIZE);
        int r = buffer ? 0 : error_oom();

        while (r >= 0 && (r = check_stop(relay)) >= 0) {
                ssize_t n = relay->from->read(relay->from, buffer, COPY_SIZE);

                if (n <= 0 && n != -EAGAIN)
                        return (int) n;
                r = relay->to->write(relay->to, buffer, n < 0 ? 0 : n);
        }
        return r;
}

static void *relay_main(void *argument)
{
        struct relay *relay = argument;
        int r = copy(relay);

        /* After a failure the pipe stays open, or the service would take what it has for the whole. */
        if (r >= 0 && is_input(relay)) {
                (void) eventfd_write(relay->complete, 1);
                closep(&relay->pipe[1]);
        }

        error_save(&relay->error);
        atomic_store(&relay->result, atomic_load(&relay->stop) ? 0 : r);
        return NULL;
}

static void close_descriptors(struct relay *relay)
{
        closep(&relay->pipe[0]);
        closep(&relay->pipe[1]);
        closep(&relay->complete);
}

static void relay_init(struct relay *relay, int fd)
{
        *relay = (struct relay){ .fd = fd, .complete = -EBADF, .pipe = { -EBADF, -EBADF } };
}

/* The pipe takes the place of whichever of `from` and `to` is NULL. */
static int start(struct relay *relay, struct source *from, struct sink *to)
{
        int r;

        if ((from && (relay->complete = eventfd(0, EFD_CLOEXEC)) < 0) || pipe2(relay->pipe, O_CLOEXEC) < 0) {
                close_descriptors(relay);
                return error_errno(-errno, "cannot make a pipe to the service");
        }
        (void) fcntl(relay->pipe[1], F_SETPIPE_SZ, PIPE_SIZE);

        if (from)
                fd_sink_init(&relay->fd_sink, relay->pipe[1], check_stop, relay);
        else
                fd_source_init(&relay->fd_source, relay->pipe[0]);
        relay->fd = relay->pipe[from ? 0 : 1];
        relay->from = from ?: &relay->fd_source.source;
        relay->to = to ?: &relay->fd_sink.sink;

        r = thread_start(&relay->thread, relay_main, relay);
        relay->running = r >= 0;
        if (r < 0)
                close_descriptors(relay);
        return r;
}

static int needs_relay(int fd)
{
        struct stat st;

        if (fstat(fd, &st) < 0)
                return error_errno(-errno, "cannot use descriptor %d", fd);
        return !S_ISREG(st.st_mode) && !S_ISFIFO(st.st_mode);
}

int relay_from_fd(struct relay *relay, int fd)
{
        int r = needs_relay(fd);

        relay_init(relay, fd);
        if (r <= 0)
                return r;

        fd_source_init(&relay->fd_source, fd);
        return start(relay, &relay->fd_source.source, NULL);
}

int relay_to_fd(struct relay *relay, int fd)
{
        int r = needs_relay(fd);

        relay_init(relay, fd);
        if (r <= 0)
                return r;

        fd_sink_init(&relay->fd_sink, fd, check_stop, relay);
        return start(relay, NULL, &relay->fd_sink.sink);
}

int relay_from_source(struct relay *relay, struct source *source)
{
        relay_init(relay, -EBADF);
        return start(relay, source, NULL);
}

int relay_to_sink(struct relay *relay, struct sink *sink)
{
        relay_init(relay, -EBADF);
        return start(relay, NULL, sink);
}

int relay_close(struct relay *relay, int result)
{
        /* Output that the service has finished writing may still be in the pipe. */
        const bool drain = !is_input(relay) && result >= 0;

        if (!relay->running)
                return result;

        if (drain)
                closep(&relay->pipe[1]);
        else
                atomic_store(&relay->stop, true);

        pthread_join(relay->thread, NULL);
        close_descriptors(relay);
        if (!relay_has_failed(relay) || (!drain && result != -ECANCELED))
                return result;

        error_restore(&relay->error);
        return relay->result;
}
