/* SPDX-License-Identifier: Apache-2.0 */
/* Fetching an arriving layer's files: singly for a reader that waits, and all others in the background. */
#include <sys/param.h>

#include "base/io.h"
#include "content/arriving-tar.h"
#include "content/content.h"
#include "prune/min-free.h"
#include "registry/file-fetch.h"
#include "registry/retry.h"
#include "registry/streaming.h"
#include "shm/wait.h"

#define BUFFER_SIZE (128 << 10)
#define POLL_USEC (2 * USEC_PER_MSEC)
#define RENEW_USEC (100 * USEC_PER_MSEC)

/*
 * A program opens its files one after another, so the background leaves the link free for a while after each
 * miss: it stops reading, and TCP stops the sender. It has a budget for leaving it idle, which grows with the
 * time, or a program that opens every file would get them one round trip at a time.
 */
#define QUIET_USEC (100 * USEC_PER_MSEC)
#define BUDGET_FIRST_USEC (500 * USEC_PER_MSEC)
#define BUDGET_SHARE 16

/*
 * A file that is missed after the background has asked for it comes twice. So a request is only so long that
 * its round trip hardly counts.
 */
#define BATCH_USEC USEC_PER_SEC
#define BATCH_FIRST (2 << 20)
#define BATCH_MAX (256 << 20)

/* Rather than receive a file of this size for nothing, the background drops its connection. */
#define SKIPPED_MIN (256 << 10)

/* After a miss has timed out, others fail without asking for one timeout, and at least for this long. */
#define SILENT_MIN_USEC (10 * USEC_PER_SEC)

/* One thread's work on one layer. */
struct fetcher {
        struct streamed_layer *layer;
        bool in_background;
        atomic_bool ending;
        uint64_t number; /* of the file that it has claimed, or 0 */
        uint64_t renewed_usec;
        bool has_received; /* since then */
        uint64_t failures;
        char *buffer;
        struct min_free min_free;
};

struct background {
        struct blob_reader reader;
        struct arriving_tar tar;
        struct fetcher fetcher;
        struct stored_files *stored;
        size_t *batch;
        size_t first_missing;
        _Atomic uint64_t spared;

        pthread_t thread;
        bool has_thread;
        atomic_int result; /* of the thread; -EINPROGRESS until it has ended */
        struct saved_error error;
};

static uint64_t fetched_size(const struct arriving_files *files, size_t index)
{
        return files->contents.files[index].end - files->contents.files[index].start;
}

static int check_wanted(const struct fetcher *fetcher)
{
        return fetcher->ending || observer_is_stopped(&fetcher->layer->stream->observer)
                       ? error_set(-ECANCELED, "cancelled")
                       : 0;
}

static bool must_give_way(const lamina_stream *stream, uint64_t now)
{
        return arriving_since_miss(stream->puller.store, stream->top->id) < QUIET_USEC &&
               stream->paused_usec <
                       stream->lent_usec + BUDGET_FIRST_USEC + (now - stream->start_usec) / BUDGET_SHARE;
}

static void give_way(lamina_stream *stream, uint64_t now)
{
        arriving_set_busy(stream->puller.store, stream->top->id, true);
        usleep(POLL_USEC);
        stream->paused_usec += (clock_usec(CLOCK_MONOTONIC) - now) / (stream->n_fetchers ?: 1);
}

void stream_let_readers_start(lamina_stream *stream)
{
        for (uint64_t now; !stream->ending && must_give_way(stream, now = clock_usec(CLOCK_MONOTONIC));)
                give_way(stream, now);
}

/* Called between any two steps. */
static int tick(struct fetcher *fetcher)
{
        lamina_stream *stream = fetcher->layer->stream;

        if (!fetcher->in_background)
                arriving_note_miss(stream->puller.store, stream->top->id);

        for (;;) {
                const uint64_t now = clock_usec(CLOCK_MONOTONIC);
                const int r = check_wanted(fetcher);

                if (now - fetcher->renewed_usec > RENEW_USEC) {
                        fetcher->renewed_usec = now;
                        if (fetcher->in_background)
                                arriving_claim(fetcher->layer->files, 0);

                        /* Nobody should have to wait for a connection that has gone silent. */
                        if (TAKE_VALUE(fetcher->has_received, false) && fetcher->number != 0)
                                arriving_claim(fetcher->layer->files, fetcher->number);
                }
                if (r < 0 || !fetcher->in_background || !must_give_way(stream, now))
                        return r;

                give_way(stream, now);
        }
}

static int on_waiting_for_room(void *userdata)
{
        return check_wanted(userdata);
}

static int receive_into(struct fetcher *fetcher, struct file_fetch *fetch, int fd, uint64_t *written)
{
        for (uint64_t offset = 0, last_usec = 0;;) {
                const ssize_t n = tick(fetcher) ?: file_fetch_read(fetch, fetcher->buffer, BUFFER_SIZE);
                const uint64_t now = clock_usec(CLOCK_MONOTONIC);
                int r;

                if (n == -EAGAIN)
                        continue;
                if (n <= 0)
                        return (int) n;

                if (!fetcher->in_background && now - last_usec < QUIET_USEC)
                        fetcher->layer->stream->lent_usec += now - last_usec;
                last_usec = now;
                fetcher->has_received = true;
                fetcher->layer->stream->silent_until_usec = 0;

                r = min_free_ensure(&fetcher->min_free, n, on_waiting_for_room, fetcher);
                if (r < 0)
                        return r;

                r = pwrite_sparsely(fd, fetcher->buffer, n, offset, written);
                if (r < 0)
                        return error_errno(r, "cannot write a file");
                offset += n;
        }
}

static int receive(struct fetcher *fetcher, struct file_fetch *fetch, uint64_t number)
{
        const struct arriving_files *files = fetcher->layer->files;
        _cleanup_close_ int fd = -EBADF;
        uint64_t written = 0;
        int r;

        fetcher->number = number;
        arriving_claim(files, number);

        fd = arriving_begin(files);
        r = fd < 0 ? fd : receive_into(fetcher, fetch, fd, &written) ?: arriving_end(files, number, fd, written);
        if (r < 0)
                arriving_disclaim(files, number);
        else
                fetcher->failures = 0;

        fetcher->number = 0;
        return r;
}

/* Returns 0 also where it is worth asking again for those that are still missing. */
static int fetch_files(struct fetcher *fetcher, const size_t *indexes, size_t n_indexes)
{
        const struct streamed_layer *layer = fetcher->layer;
        _cleanup_(file_fetch_freep) struct file_fetch *fetch = NULL;
        int r;

        r = file_fetch_new(layer->blob, layer->files->contents.files, indexes, n_indexes, &fetch);
        for (size_t i = 0; r >= 0 && i < n_indexes; i++) {
                const uint64_t number = indexes[i] + 1;

                if (fetcher->in_background && fetched_size(layer->files, indexes[i]) >= SKIPPED_MIN &&
                    (arriving_has(layer->files, number) || arriving_is_claimed(layer->files, number)))
                        return 0;
                r = receive(fetcher, fetch, number);
        }
        file_fetch_freep(&fetch);

        /* A broken connection has been tried again already, but wrong bytes have not. */
        if (r == -EBADMSG) {
                const int again = http_back_off(&layer->stream->puller.endpoints->client, &fetcher->failures,
                                                NULL, NULL);

                return again == 0 ? r : MIN(again, 0);
        }
        return r;
}

static bool share_now(const struct arriving_files *files, uint64_t number)
{
        _cleanup_(stored_files_freep) struct stored_files *stored = NULL;

        return stored_files_new(files->store, &stored) >= 0 && arriving_share(files, stored, number);
}

/* Without ranges the pull downloads the whole blob, and then the store has the file. */
static int await_whole_blob(const struct fetcher *fetcher, uint64_t number, int cause)
{
        const lamina_stream *stream = fetcher->layer->stream;

        for (bool last = false; !last; usleep(RENEW_USEC)) {
                last = stream->result != -EINPROGRESS || stream->ending;
                if (share_now(fetcher->layer->files, number))
                        return 0;
        }
        return cause;
}

static int fetch_missed(struct fetcher *fetcher, uint64_t number)
{
        const struct arriving_files *files = fetcher->layer->files;
        lamina_stream *stream = fetcher->layer->stream;

        if (arriving_has(files, number) || share_now(files, number))
                return 0;

        while (!arriving_has(files, number)) {
                int r = 0;

                if (stream->ending)
                        return error_set(-ECANCELED, "cancelled");

                if (arriving_is_claimed(files, number)) {
                        usleep(POLL_USEC);
                        continue;
                }
                if (clock_usec(CLOCK_MONOTONIC) < stream->silent_until_usec)
                        return error_set(-ETIMEDOUT,
                                         "the registry has just timed out, and is not asked again yet");

                arriving_claim(files, number);
                r = fetch_files(fetcher, &(size_t){ number - 1 }, 1);
                if (r == -EOPNOTSUPP)
                        return await_whole_blob(fetcher, number, r);
                if (r == -ETIMEDOUT)
                        stream->silent_until_usec =
                                clock_usec(CLOCK_MONOTONIC) +
                                MAX(stream->puller.endpoints->client.timeout_usec, SILENT_MIN_USEC);
                if (r < 0)
                        return arriving_has(files, number) || share_now(files, number) ? 0 : r;
        }
        return 0;
}

int stream_fetch_missed(struct arrival *arrival, slot_id id, uint64_t number)
{
        lamina_stream *stream = CONTAINER_OF(arrival, lamina_stream, arrival);
        _cleanup_free_ char *buffer = malloc(BUFFER_SIZE);
        struct fetcher fetcher = { .buffer = buffer };
        int r;

        for (size_t i = 0; i < stream->image->n_layers; i++)
                if (stream->layers[i].files && stream->layers[i].files->id == id)
                        fetcher.layer = &stream->layers[i];
        if (!fetcher.layer || number == 0 || number > fetcher.layer->files->contents.n_files)
                return -ENOENT;

        min_free_init(&fetcher.min_free, stream->puller.store);

        /* A failure of the background stops the observer, which is no reason to fail a reader. */
        observer_heed_only(&stream->ending);
        r = !buffer ? error_oom()
                    : fetch_missed(&fetcher, number)
                              ?: arriving_link_late(fetcher.layer->files, number, stream->top->id);
        observer_heed_only(NULL);

        if (r >= 0 || stream->ending)
                return r < 0 ? -ECANCELED : 0;

        observer_warn(&stream->observer, "cannot fetch a file of layer %zu: %s",
                      (size_t) (fetcher.layer - stream->layers) + 1, lamina_last_error());
        return -EIO;
}

/* Links what the store has, and gives the next files that nobody is fetching, of about `size` bytes. */
static int plan_batch(struct background *background, uint64_t size, size_t *ret_n)
{
        const struct arriving_files *files = background->fetcher.layer->files;
        uint64_t planned = 0;
        int r = 0;

        *ret_n = 0;
        for (size_t i = background->first_missing; r >= 0 && i < files->contents.n_files && planned < size;
             i++) {
                bool present = arriving_has(files, i + 1);

                if (!present && arriving_share(files, background->stored, i + 1)) {
                        background->spared += fetched_size(files, i);
                        present = true;
                }

                if (present)
                        background->first_missing += i == background->first_missing;
                else if (!arriving_is_claimed(files, i + 1)) {
                        background->batch[(*ret_n)++] = i;
                        planned += fetched_size(files, i);
                }
                r = tick(&background->fetcher);
        }
        return r;
}

static int fetch_all(struct background *background)
{
        struct fetcher *fetcher = &background->fetcher;
        const size_t n_files = fetcher->layer->files->contents.n_files;
        uint64_t size = BATCH_FIRST;
        int r = 0;

        while (r >= 0 && background->first_missing < n_files) {
                uint64_t start;
                size_t n;

                r = plan_batch(background, size, &n);
                start = clock_usec(CLOCK_MONOTONIC);
                if (r >= 0 && n > 0)
                        r = fetch_files(fetcher, background->batch, n);
                else if (background->first_missing < n_files)
                        usleep(POLL_USEC);

                if (n > 0 && clock_usec(CLOCK_MONOTONIC) - start < BATCH_USEC)
                        size = MIN(2 * size, BATCH_MAX);
        }
        return r;
}

/* An import that waits for one large file looks stalled, and is overtaken although its fetching goes on. */
static int await_turn(const struct fetcher *fetcher)
{
        int r = 0;

        while (r >= 0 && arriving_is_claimed(fetcher->layer->files, 0)) {
                usleep(5 * POLL_USEC);
                r = check_wanted(fetcher);
        }
        return r;
}

static void *background_main(void *argument)
{
        struct background *background = argument;
        struct streamed_layer *layer = background->fetcher.layer;
        int r;

        if (background->stored)
                stored_files_stop_on(background->stored, &background->fetcher.ending);

        r = await_turn(&background->fetcher);
        if (r >= 0) {
                layer->stream->n_fetchers++;
                r = fetch_all(background);
                layer->stream->n_fetchers--;
                arriving_disclaim(layer->files, 0);
        }

        error_save(&background->error);
        background->result = r;
        return NULL;
}

static ssize_t background_read(struct source *source, void *buffer, size_t size)
{
        struct background *background = (struct background *) source;
        const int result = background->result;
        const ssize_t n = background->tar.source.read(&background->tar.source, buffer, size);

        if (n == 0)
                background->reader.spared = background->spared;
        if (n != -EAGAIN || result == -EINPROGRESS)
                return n;
        if (result >= 0)
                return error_set(-EIO, "a file that was fetched is gone");

        error_restore(&background->error);
        return result;
}

static void background_free(struct blob_reader *reader)
{
        struct background *background = (struct background *) reader;

        background->fetcher.ending = true;
        if (background->has_thread)
                pthread_join(background->thread, NULL);

        arriving_tar_close(&background->tar);
        stored_files_freep(&background->stored);
        free(background->fetcher.buffer);
        free(background->batch);
        free(background);
}

int stream_open_tar(struct streamed_layer *layer, struct blob_reader **ret)
{
        const struct arriving_files *files = layer->files;
        struct background *background = malloc(sizeof(*background));
        _cleanup_(blob_reader_freep) struct blob_reader *reader = NULL;
        int r;

        if (!background)
                return error_oom();

        *background = (struct background){
                .reader = { .source.read = background_read, .free = background_free },
                .fetcher = { .layer = layer, .in_background = true, .buffer = malloc(BUFFER_SIZE) },
                .batch = calloc(files->contents.n_files + 1, sizeof(*background->batch)),
                .result = -EINPROGRESS,
        };
        reader = &background->reader;
        min_free_init(&background->fetcher.min_free, layer->stream->puller.store);
        if (!background->fetcher.buffer || !background->batch)
                return error_oom();

        r = arriving_tar_open(&background->tar, files)
                    ?: stored_files_new(files->store, &background->stored)
                    ?: thread_start(&background->thread, background_main, background);
        if (r < 0)
                return r;

        background->has_thread = true;
        if (content_tar_size(files->store, files->id, &reader->size) < 0)
                reader->size = BLOB_SIZE_UNKNOWN;

        *ret = TAKE_PTR(reader);
        return 0;
}
