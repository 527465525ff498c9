/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/streaming.h"

#include <sys/param.h>

#include "api/transfer.h"
#include "base/sized.h"
#include "common/closed-stdio.h"
#include "content/arriving-compare.h"
#include "shm/wait.h"

#define RETRY_USEC (10 * USEC_PER_SEC)

static lamina_stream *stream_of(struct origin *origin)
{
        return CONTAINER_OF(origin, lamina_stream, puller.origin);
}

static int on_progress(void *userdata, const struct lamina_progress *progress)
{
        lamina_stream *stream = userdata;

        if (stream->has_begun && stream->result == -EINPROGRESS)
                arriving_set_busy(stream->puller.store, stream->top->id, true);
        if (stream->options.progress && stream->options.progress(stream->options.userdata, progress) != 0)
                stream->ending = true;
        return stream->ending;
}

static void on_warning(void *userdata, const char *message)
{
        const lamina_stream *stream = userdata;

        if (stream->options.warning)
                stream->options.warning(stream->options.userdata, message);
}

static int open_partial(struct origin *origin, const struct manifest_layer *wanted, struct blob_reader **ret)
{
        lamina_stream *stream = stream_of(origin);
        struct streamed_layer *layer = &stream->layers[wanted - stream->image->layers];

        return layer->files ? stream_open_tar(layer, ret) ?: 1 : 0;
}

static void on_partial_refuted(struct origin *origin)
{
        lamina_stream *stream = stream_of(origin);

        arriving_refute(stream->puller.store, stream->top->id);
}

static void on_partial_confirmed(struct origin *origin, const struct manifest_layer *layer)
{
        const lamina_stream *stream = stream_of(origin);

        arriving_confirm(stream->puller.store, stream->layers[layer - stream->image->layers].files->id);
}

static void on_before_tags(struct origin *origin)
{
        stream_drop_overtaken_tags(stream_of(origin));
}

/* A failure of one layer has stopped the observer, to end the others. */
static void resume_observer(lamina_stream *stream)
{
        stream->observer.stopped = false;
        if (stream->ending)
                observer_stop(&stream->observer);
}

static int complete(lamina_stream *stream)
{
        lamina_store *store = stream->puller.store;
        int r;

        arriving_set_busy(store, stream->top->id, true);
        r = puller_install(&stream->puller, stream->image, NULL);
        resume_observer(stream);
        r = r >= 0 ? arriving_settle(store, stream->top->id) : arriving_check_refuted(store, stream->top->id) ?: r;

        arriving_set_busy(store, stream->top->id, false);
        if (r >= 0)
                return 0;

        r = error_prefix(r, "cannot complete the image");
        if (!stream->ending)
                observer_warn(&stream->observer, "%s", lamina_last_error());
        return r;
}

static struct timespec deadline_after(uint64_t usec)
{
        return timespec_of(clock_usec(CLOCK_MONOTONIC) + MIN(usec, UINT64_C(1) << 50));
}

/* Publishes an attempt's result. Returns whether to make another, after a pause that a waiter can end. */
static bool conclude(lamina_stream *stream, int result)
{
        const struct timespec deadline = deadline_after(RETRY_USEC);
        LOCKED(&stream->mutex);

        stream->result = result;
        error_save(&stream->error);
        pthread_cond_broadcast(&stream->changed);
        if (result >= 0 || result == -EILSEQ)
                return false;

        while (!stream->ending && stream->result != -EINPROGRESS &&
               pthread_cond_clockwait(&stream->changed, &stream->mutex, CLOCK_MONOTONIC, &deadline) == 0)
                continue;
        if (stream->ending && stream->result != -EINPROGRESS)
                return false;

        stream->result = -EINPROGRESS;
        return true;
}

static void *stream_main(void *argument)
{
        stream_let_readers_start(argument);
        while (conclude(argument, complete(argument)))
                continue;
        return NULL;
}

static void close_layers(lamina_stream *stream)
{
        for (size_t i = 0; stream->layers && i < stream->image->n_layers; i++) {
                arriving_files_freep(&stream->layers[i].files);
                ranged_blob_freep(&stream->layers[i].blob);
        }
        free(TAKE_PTR(stream->layers));
        transfer_releasep(&stream->top);
}

static void stream_freep(lamina_stream **pointer)
{
        lamina_stream *stream = TAKE_PTR(*pointer);
        KEEP_ERROR();

        if (!stream)
                return;

        /* A forked child has none of the threads, and must leave alone all that they were using. */
        if (stream->puller.store->forked) {
                arrival_remove(stream->puller.store, &stream->arrival);
                return;
        }

        pthread_mutex_lock(&stream->mutex);
        stream->ending = true;
        pthread_cond_broadcast(&stream->changed);
        pthread_mutex_unlock(&stream->mutex);
        observer_stop(&stream->observer);

        arrival_remove(stream->puller.store, &stream->arrival);
        if (stream->has_thread)
                pthread_join(stream->thread, NULL);
        close_layers(stream);
        manifest_freep(&stream->image);
        if (stream->puller.setup)
                puller_done(&stream->puller, stream->result >= 0);
        free(stream);
}

static void close_arrival(struct arrival *arrival)
{
        lamina_stream_close(CONTAINER_OF(arrival, lamina_stream, arrival));
}

static int begin(lamina_stream *stream)
{
        lamina_store *store = stream->puller.store;
        int r;

        stream->puller.origin.open_partial = open_partial;
        stream->puller.origin.partial_refuted = on_partial_refuted;
        stream->puller.origin.partial_confirmed = on_partial_confirmed;
        stream->puller.origin.before_tags = on_before_tags;
        stream->puller.origin.resumes_partial = true;
        stream->start_usec = clock_usec(CLOCK_MONOTONIC);
        stream->has_begun = true;

        /* The first misses are about to come. */
        arriving_note_miss(store, stream->top->id);
        arriving_set_busy(store, stream->top->id, true);

        r = thread_start(&stream->thread, stream_main, stream);
        stream->has_thread = r >= 0;
        return r;
}

static int open_stream(lamina_stream *stream)
{
        int r;

        r = puller_resolve(&stream->puller, &stream->image);
        if (r < 0)
                return r;
        digest_format(&stream->image->config_digest, stream->digest);

        r = stream_start(stream);
        if (r > 0)
                return begin(stream);

        /* A pull would only meet these again. */
        if (r == -ECANCELED || r == -ETIMEDOUT || r == -ECONNREFUSED || r == -EHOSTUNREACH)
                return r;
        if (r < 0)
                observer_warn(&stream->observer, "pulling the image first, as it cannot be streamed: %s",
                              lamina_last_error());

        close_layers(stream);
        resume_observer(stream);
        r = puller_install(&stream->puller, stream->image, &stream->top);
        stream->result = r;
        return r;
}

int lamina_stream_open(lamina_store *store, const char *image, const struct lamina_pull_options *given,
                       lamina_stream **ret)
{
        _cleanup_(stream_freep) lamina_stream *stream = NULL;
        char name[REFERENCE_TEXT_SIZE];
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = ret ? store_check(store) : error_set(-EINVAL, "the place for the stream is NULL");
        if (r < 0)
                return r;

        stream = malloc(sizeof(*stream));
        if (!stream)
                return error_oom();

        *stream = (lamina_stream){
                .puller.store = store,
                .observer = { on_progress, on_warning, stream, .mutex = PTHREAD_MUTEX_INITIALIZER },
                .setup.observer = &stream->observer,
                .opened_usec = clock_usec(CLOCK_REALTIME),
                .arrival = { .fetch = stream_fetch_missed, .close = close_arrival },
                .mutex = PTHREAD_MUTEX_INITIALIZER,
                .changed = PTHREAD_COND_INITIALIZER,
                .result = -EINPROGRESS,
        };
        arrival_add(store, &stream->arrival);

        r = options_read(&stream->options, sizeof(stream->options), given,
                         LAMINA_PULL_NO_SYNC | LAMINA_PULL_SQUASH_OWNERS | LAMINA_PULL_DIRECTORIES)
                    ?: endpoint_setup_init(&stream->setup, image, stream->options.registry);
        if (r < 0)
                return error_prefix(r, "cannot pull");

        r = puller_init(&stream->puller, store, &stream->setup, &stream->options) ?: open_stream(stream);
        if (r < 0)
                return error_prefix(r, "cannot pull \"%s\"",
                                    reference_format(&stream->setup.reference, name));

        *ret = TAKE_PTR(stream);
        return 0;
}

const char *lamina_stream_parent(lamina_stream *stream)
{
        return !stream ? NULL : stream->result >= 0 ? stream->digest : stream->top_name;
}

const char *lamina_stream_digest(const lamina_stream *stream)
{
        return stream ? stream->digest : NULL;
}

/* Another may have made the image whole, and not have compared it with what was shown here. */
static int check_shown(const lamina_stream *stream)
{
        lamina_store *store = stream->puller.store;

        return arriving_settle(store, stream->top->id) == -EILSEQ
                       ? -EILSEQ
                       : arriving_check_refuted(store, stream->top->id);
}

int lamina_stream_wait(lamina_stream *stream, uint64_t timeout_usec)
{
        const struct timespec deadline = deadline_after(timeout_usec);
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = stream ? store_check(stream->puller.store) : error_set(-EINVAL, "the stream is NULL");
        if (r >= 0 && stream->has_thread)
                r = check_shown(stream);
        if (r < 0)
                return r;

        LOCKED(&stream->mutex);

        if (timeout_usec > 0 && stream->result < 0 && stream->result != -EILSEQ && !stream->ending) {
                stream->result = -EINPROGRESS;
                pthread_cond_broadcast(&stream->changed);
        }
        while (stream->result == -EINPROGRESS)
                if (pthread_cond_clockwait(&stream->changed, &stream->mutex, CLOCK_MONOTONIC, &deadline) != 0)
                        return error_set(-EINPROGRESS, "the image is not whole yet");

        if (stream->result < 0)
                error_restore(&stream->error);
        return stream->result;
}

void lamina_stream_close(lamina_stream *stream)
{
        NO_CANCEL();

        stream_freep(&stream);
}
