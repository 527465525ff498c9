/* SPDX-License-Identifier: Apache-2.0 */
#include "unpack/pipeline.h"

#include <stdatomic.h>
#include <sys/param.h>

#include "base/error.h"
#include "base/thread.h"
#include "tar/decompress.h"

/* Deep enough that decompressing goes on while the consumer works through a run of small files. */
#define CHUNKS 40
#define CHUNK_SIZE (512 << 10)
#define TICK_NSEC 50000000

struct pipeline {
        struct tar_input input;
        const struct pipeline_job *job;
        struct decompressor *decompressor;

        /* Chunk N belongs to the filler until `filled` passes it, then to both readers until they have. */
        pthread_mutex_t mutex;
        pthread_cond_t has_data, has_room;
        uint64_t filled, hashed, consumed;
        bool chunk_lent; /* the consumer is reading chunk `consumed` */
        bool input_ended, consumer_ended;
        atomic_int result; /* the first failure; set under the mutex, and stops every thread */
        struct saved_error error;

        size_t sizes[CHUNKS];
        uint8_t (*chunks)[CHUNK_SIZE];
};

static void fail(struct pipeline *p, int result)
{
        pthread_mutex_lock(&p->mutex);
        if (p->result == 0) {
                error_save(&p->error);
                p->result = result;
        }
        pthread_cond_broadcast(&p->has_data);
        pthread_cond_broadcast(&p->has_room);
        pthread_mutex_unlock(&p->mutex);
}

static uint64_t chunks_in_use(const struct pipeline *p)
{
        return p->filled - MIN(p->hashed, p->consumed);
}

/* Under the mutex. Waking the filler for each chunk would cost a context switch for each. */
static void release_chunk(struct pipeline *p, uint64_t *counter)
{
        ++*counter;
        if (chunks_in_use(p) <= CHUNKS * 3 / 4)
                pthread_cond_signal(&p->has_room);
}

/*
 * Returns 1, or 0 at the end of the input. A pause in the input ends a chunk early, so that no error
 * waits.
 */
static int fill_chunk(struct pipeline *p, uint8_t *chunk, size_t *size)
{
        struct source *source = decompressor_source(p->decompressor);

        for (*size = 0; *size < CHUNK_SIZE && p->result == 0;) {
                ssize_t n = source->read(source, chunk + *size, CHUNK_SIZE - *size);

                if (n == -EAGAIN)
                        break;
                if (n <= 0)
                        return (int) n;
                *size += n;
        }
        return 1;
}

static void *filler_main(void *argument)
{
        struct pipeline *p = argument;

        for (int r = 1; r > 0 && p->result == 0;) {
                const size_t index = p->filled % CHUNKS;

                r = fill_chunk(p, p->chunks[index], &p->sizes[index]);
                if (r < 0) {
                        fail(p, r);
                        break;
                }

                pthread_mutex_lock(&p->mutex);
                p->filled += p->sizes[index] > 0;
                p->input_ended = r == 0;
                pthread_cond_broadcast(&p->has_data);
                while (chunks_in_use(p) == CHUNKS && p->result == 0)
                        pthread_cond_wait(&p->has_room, &p->mutex);
                pthread_mutex_unlock(&p->mutex);
        }
        return NULL;
}

static ssize_t consumer_next(struct tar_input *input, const void **ret)
{
        struct pipeline *p = (struct pipeline *) input;
        const size_t *size = NULL;

        pthread_mutex_lock(&p->mutex);
        if (p->chunk_lent)
                release_chunk(p, &p->consumed);
        while (p->consumed == p->filled && !p->input_ended && p->result == 0)
                pthread_cond_wait(&p->has_data, &p->mutex);

        p->chunk_lent = p->consumed < p->filled;
        if (p->chunk_lent) {
                *ret = p->chunks[p->consumed % CHUNKS];
                size = &p->sizes[p->consumed % CHUNKS];
        }
        pthread_mutex_unlock(&p->mutex);

        return p->result < 0 ? -ECANCELED : size ? (ssize_t) *size : 0;
}

static void *consumer_main(void *argument)
{
        struct pipeline *p = argument;
        int r;

        r = p->job->consume(p->job->userdata, &p->input);
        if (r < 0)
                fail(p, r);

        pthread_mutex_lock(&p->mutex);
        p->consumer_ended = true;
        pthread_cond_broadcast(&p->has_data);
        pthread_mutex_unlock(&p->mutex);
        return NULL;
}

/* Waits until `deadline` for a chunk, and hashes it. Returns false once all work is done. */
static bool hash_chunk(struct pipeline *p, struct hasher *hasher, const struct timespec *deadline)
{
        bool more;

        pthread_mutex_lock(&p->mutex);
        if (p->hashed == p->filled && !p->consumer_ended && p->result == 0)
                (void) pthread_cond_clockwait(&p->has_data, &p->mutex, CLOCK_MONOTONIC, deadline);

        if (p->hashed < p->filled) {
                pthread_mutex_unlock(&p->mutex);
                hasher_update(hasher, p->chunks[p->hashed % CHUNKS], p->sizes[p->hashed % CHUNKS]);
                pthread_mutex_lock(&p->mutex);
                release_chunk(p, &p->hashed);
        }

        more = p->hashed < p->filled || !p->consumer_ended;
        pthread_mutex_unlock(&p->mutex);
        return more;
}

static void hash_and_tick(struct pipeline *p, struct hasher *hasher)
{
        struct timespec deadline = { 0 }, now;

        for (bool more = true; more && p->result == 0;) {
                int r;

                more = hash_chunk(p, hasher, &deadline);

                clock_gettime(CLOCK_MONOTONIC, &now);
                if (more && (now.tv_sec != deadline.tv_sec ? now.tv_sec < deadline.tv_sec
                                                           : now.tv_nsec < deadline.tv_nsec))
                        continue;

                deadline.tv_sec = now.tv_sec + (now.tv_nsec + TICK_NSEC) / 1000000000;
                deadline.tv_nsec = (now.tv_nsec + TICK_NSEC) % 1000000000;
                r = p->job->tick(p->job->userdata, decompressor_consumed(p->decompressor));
                if (r < 0)
                        fail(p, r);
        }
}

static int run_threads(struct pipeline *p, struct digest *ret)
{
        _cleanup_(hasher_freep) struct hasher *hasher = NULL;
        pthread_t filler, consumer;
        int r;

        r = hasher_new(&hasher);
        if (r < 0)
                return r;
        r = thread_start(&filler, filler_main, p);
        if (r < 0)
                return r;

        r = thread_start(&consumer, consumer_main, p);
        if (r < 0) {
                fail(p, r);
        } else {
                hash_and_tick(p, hasher);
                pthread_join(consumer, NULL);
        }
        pthread_join(filler, NULL);

        if (p->result == 0)
                return hasher_finish(hasher, ret);
        error_restore(&p->error);
        return p->result;
}

int pipeline_run(const struct pipeline_job *job, struct digest *ret)
{
        struct pipeline p = {
                .input.next = consumer_next,
                .job = job,
                .mutex = PTHREAD_MUTEX_INITIALIZER,
                .has_data = PTHREAD_COND_INITIALIZER,
                .has_room = PTHREAD_COND_INITIALIZER,
                .chunks = malloc(CHUNKS * sizeof(*p.chunks)),
        };
        int r;

        r = p.chunks ? decompressor_new(job->source, &p.decompressor) : error_oom();
        if (r >= 0)
                r = run_threads(&p, ret);

        decompressor_freep(&p.decompressor);
        free(p.chunks);
        return r;
}
