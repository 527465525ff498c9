/* SPDX-License-Identifier: Apache-2.0 */
#include <fcntl.h>
#include <sys/eventfd.h>

#include "base/error.h"
#include "base/thread.h"
#include "bus/remote.h"
#include "image/feed.h"
#include "image/outlet.h"

#define PIPE_SIZE (1 << 20)
#define POUR_SIZE (128 << 10)

struct pourer {
        const struct lamina_import_options *options;
        struct source *source;
        struct observer observer; /* stops the thread; has no callbacks */
        int fd;
        int complete_fd; /* tells the service that the pipe has not ended by our death */
        atomic_int result;
        struct saved_error error;
};

static int pour(struct pourer *pourer)
{
        _cleanup_free_ char *buffer = malloc(POUR_SIZE);
        struct outlet outlet;
        int r = 0;

        if (!buffer)
                return error_oom();

        outlet_init(&outlet, pourer->fd, &pourer->observer);
        while (r >= 0 && !atomic_load(&pourer->observer.stopped)) {
                ssize_t n = pourer->source->read(pourer->source, buffer, POUR_SIZE);

                if (n == 0) {
                        (void) eventfd_write(pourer->complete_fd, 1);
                        closep(&pourer->fd);
                        break;
                }
                if (n < 0 && n != -EAGAIN)
                        return (int) n;
                if (n > 0)
                        r = outlet.sink.write(&outlet.sink, buffer, n);
        }

        /* A write fails only when the import has ended, and then that has the say. */
        return 0;
}

/* After a failure the pipe stays open, so that the import cannot take what it has for the whole. */
static void *pour_thread(void *argument)
{
        struct pourer *pourer = argument;
        int r = pour(pourer);

        error_save(&pourer->error);
        atomic_store(&pourer->result, r);
        return NULL;
}

static int relay_progress(void *userdata, const struct lamina_progress *progress)
{
        struct pourer *pourer = userdata;
        const struct lamina_import_options *options = pourer->options;

        return atomic_load(&pourer->result) < 0 ||
               (options->progress && options->progress(options->userdata, progress) != 0);
}

static void relay_warning(void *userdata, const char *message)
{
        const struct lamina_import_options *options = ((struct pourer *) userdata)->options;

        if (options->warning)
                options->warning(options->userdata, message);
}

int import_through_pipe(lamina_store *store, struct source *source,
                        const struct lamina_import_options *options, lamina_layer **ret)
{
        _cleanup_close_ int complete_fd = eventfd(0, EFD_CLOEXEC);
        struct pourer pourer = { .options = options,
                                 .complete_fd = complete_fd,
                                 .source = source,
                                 .observer.mutex = PTHREAD_MUTEX_INITIALIZER };
        struct lamina_import_options relayed = *options;
        pthread_t thread;
        int fds[2], r;

        if (complete_fd < 0 || pipe2(fds, O_CLOEXEC) < 0)
                return error_errno(-errno, "cannot make a pipe");
        (void) fcntl(fds[1], F_SETFL, O_NONBLOCK);
        (void) fcntl(fds[1], F_SETPIPE_SZ, PIPE_SIZE);
        pourer.fd = fds[1];

        relayed.progress = relay_progress;
        relayed.warning = relay_warning;
        relayed.userdata = &pourer;

        r = thread_start(&thread, pour_thread, &pourer);
        if (r >= 0) {
                r = store->remote ? remote_import_piped(store, fds[0], complete_fd, &relayed, ret)
                                  : import_fd(store, fds[0], &relayed, ret);
                observer_stop(&pourer.observer);
                pthread_join(thread, NULL);
        }
        if (r == -ECANCELED && pourer.result < 0) {
                error_restore(&pourer.error);
                r = pourer.result;
        }

        close(fds[0]);
        closep(&pourer.fd);
        return r;
}
