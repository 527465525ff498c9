/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A layer's tar comes through a pipe from lamina_export_layer() on a thread of its own. So it works alike
 * through the service, and reading files overlaps with compressing them.
 */
#include <fcntl.h>

#include "archive/items.h"
#include "base/thread.h"
#include "image/stored.h"
#include "store/directory.h"

#define PIPE_SIZE (1 << 20)
#define COPY_SIZE (128 << 10)

struct exporter {
        lamina_layer *layer;
        struct observer *observer;
        int fd;
        atomic_bool abandoned;
        int result;
        struct saved_error error;
};

struct counter {
        struct sink sink;
        uint64_t size;
};

static int is_abandoned(void *userdata, const struct lamina_progress *progress)
{
        (void) progress;
        return atomic_load(&((struct exporter *) userdata)->abandoned);
}

static void relay_warning(void *userdata, const char *message)
{
        observer_relay_warning(((struct exporter *) userdata)->observer, message);
}

/* Its signals are blocked, so a reader that has left means EPIPE and nothing worse. */
static void *export_thread(void *argument)
{
        struct exporter *exporter = argument;
        const struct lamina_export_layer_options options = {
                .struct_size = sizeof(options),
                .progress = is_abandoned,
                .warning = relay_warning,
                .userdata = exporter,
        };

        exporter->result = lamina_export_layer(exporter->layer, exporter->fd, &options);
        error_save(&exporter->error);
        closep(&exporter->fd);
        return NULL;
}

static int copy(int fd, struct sink *sink, struct observer *observer, struct lamina_progress progress)
{
        _cleanup_free_ char *buffer = malloc(COPY_SIZE);
        struct fd_source input;

        if (!buffer)
                return error_oom();

        fd_source_init(&input, fd);
        for (;;) {
                int r = observer_progress(observer, progress.step, progress.subject, progress.done,
                                          progress.total);
                ssize_t n = r < 0 ? r : input.source.read(&input.source, buffer, COPY_SIZE);

                if (n == -EAGAIN)
                        continue;
                if (n <= 0)
                        return (int) n;

                r = sink->write(sink, buffer, n);
                if (r < 0)
                        return r;
                progress.done += n;
        }
}

int stored_layer_write(lamina_layer *layer, struct sink *sink, struct observer *observer, const char *step,
                       const char *subject, uint64_t total)
{
        struct exporter exporter = { .layer = layer, .observer = observer };
        pthread_t thread;
        int fds[2], r;

        if (pipe2(fds, O_CLOEXEC) < 0)
                return error_errno(-errno, "cannot make a pipe");
        (void) fcntl(fds[1], F_SETPIPE_SZ, PIPE_SIZE);

        exporter.fd = fds[1];
        r = thread_start(&thread, export_thread, &exporter);
        if (r < 0) {
                close(fds[0]);
                close(fds[1]);
                return r;
        }

        r = copy(fds[0], sink, observer,
                 (struct lamina_progress){ .step = step, .subject = subject, .total = total });
        atomic_store(&exporter.abandoned, r < 0);
        close(fds[0]);
        pthread_join(thread, NULL);

        if (r >= 0 && exporter.result < 0) {
                error_restore(&exporter.error);
                return exporter.result;
        }
        return r;
}

static int count(struct sink *sink, const void *data, size_t size)
{
        (void) data;
        ((struct counter *) sink)->size += size;
        return 0;
}

static int size_from_record(const lamina_layer *layer, uint64_t *ret)
{
        _cleanup_close_ int fd = directory_open_member(layer->store, layer->id, NULL);
        _cleanup_(item_reader_freep) struct item_reader *reader = NULL;
        struct item item = { 0 };
        int r;

        r = fd < 0 ? fd : item_reader_new(fd, &reader);
        while (r >= 0 && item.type != ITEM_TAR_END && item.type != ITEM_END)
                r = item_read(reader, &item);

        *ret = item.a;
        return r >= 0 && item.type == ITEM_TAR_END ? 0 : -EBADMSG;
}

int stored_layer_size(lamina_layer *layer, struct observer *observer, uint64_t *ret)
{
        struct counter counter = { .sink.write = count };
        int r;

        if (!layer->store->remote && size_from_record(layer, ret) >= 0)
                return 0;

        /* Through the service there is only this way. For a damaged layer it says what is wrong. */
        r = stored_layer_write(layer, &counter.sink, observer, "measure", layer->chain_id, 0);
        *ret = counter.size;
        return r;
}
