/* SPDX-License-Identifier: Apache-2.0 */
#include "worker.h"

#include <sys/eventfd.h>
#include <time.h>

#include "log.h"

#define IDLE_SECONDS 5

struct queue {
        struct work *first;
        struct work *last;
};

struct worker_pool {
        sd_event_source *source;
        int doorbell;
        unsigned max_threads;
        size_t n_unfinished; /* the loop's own count */

        pthread_mutex_t mutex; /* for all below */
        pthread_cond_t has_work;
        pthread_cond_t has_no_threads;
        struct queue waiting;
        struct queue finished;
        unsigned n_waiting;
        unsigned n_threads;
        unsigned n_idle;
        bool closing;
};

static void queue_push(struct queue *queue, struct work *work)
{
        work->next = NULL;
        if (queue->first)
                queue->last->next = work;
        else
                queue->first = work;
        queue->last = work;
}

void worker_notify(struct worker_pool *pool, struct work *notice)
{
        bool was_empty;

        pthread_mutex_lock(&pool->mutex);
        was_empty = !pool->finished.first;
        queue_push(&pool->finished, notice);
        pthread_mutex_unlock(&pool->mutex);

        if (was_empty)
                (void) eventfd_write(pool->doorbell, 1);
}

/* Returns NULL when the thread is to end, and then no longer counts it. */
static struct work *take_work(struct worker_pool *pool)
{
        struct timespec deadline;
        struct work *work;
        int r = 0;

        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_sec += IDLE_SECONDS;

        LOCKED(&pool->mutex);
        pool->n_idle++;
        while (!pool->waiting.first && !pool->closing && r == 0)
                r = pthread_cond_clockwait(&pool->has_work, &pool->mutex, CLOCK_MONOTONIC, &deadline);
        pool->n_idle--;

        work = pool->waiting.first;
        if (work) {
                pool->waiting.first = work->next;
                pool->n_waiting--;
        } else if (--pool->n_threads == 0) {
                pthread_cond_signal(&pool->has_no_threads);
        }
        return work;
}

static void *worker_main(void *userdata)
{
        struct worker_pool *pool = userdata;
        struct work *work;

        (void) pthread_setname_np(pthread_self(), "laminad-worker");
        while ((work = take_work(pool))) {
                work->run(work);
                worker_notify(pool, work);
        }
        return NULL;
}

/* Returns false if no thread would ever take the work. */
static bool enqueue(struct worker_pool *pool, struct work *work)
{
        pthread_t thread;

        LOCKED(&pool->mutex);
        if (pool->n_waiting >= pool->n_idle && pool->n_threads < pool->max_threads &&
            pthread_create(&thread, NULL, worker_main, pool) == 0) {
                pthread_detach(thread);
                pool->n_threads++;
        }
        if (pool->n_threads == 0)
                return false;

        queue_push(&pool->waiting, work);
        pool->n_waiting++;
        return true;
}

void worker_submit(struct worker_pool *pool, struct work *work)
{
        pool->n_unfinished++;
        if (enqueue(pool, work)) {
                pthread_cond_signal(&pool->has_work);
                return;
        }

        /* Work such as dropping a caller's mounts must not be lost, so a stalled loop is the lesser evil. */
        log_warning("cannot start a thread; working on the main one");
        work->run(work);
        worker_notify(pool, work);
}

bool worker_pool_is_idle(const struct worker_pool *pool)
{
        return pool->n_unfinished == 0;
}

static int on_doorbell(_unused_ sd_event_source *source, int fd, _unused_ uint32_t events, void *userdata)
{
        struct worker_pool *pool = userdata;
        struct work *work, *next;
        eventfd_t count;

        /* In this order, whatever finishes after the list was taken rings again. */
        (void) eventfd_read(fd, &count);
        pthread_mutex_lock(&pool->mutex);
        work = TAKE_PTR(pool->finished.first);
        pthread_mutex_unlock(&pool->mutex);

        for (; work; work = next) {
                next = work->next;
                if (work->run)
                        pool->n_unfinished--;
                work->done(work);
        }
        return 0;
}

int worker_pool_new(sd_event *event, unsigned max_threads, struct worker_pool **ret)
{
        struct worker_pool *pool = malloc(sizeof(*pool));
        int r;

        if (!pool)
                return -ENOMEM;

        *pool = (struct worker_pool){
                .doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                .max_threads = max_threads,
                .mutex = PTHREAD_MUTEX_INITIALIZER,
                .has_work = PTHREAD_COND_INITIALIZER,
                .has_no_threads = PTHREAD_COND_INITIALIZER,
        };
        r = pool->doorbell < 0
                    ? -errno
                    : sd_event_add_io(event, &pool->source, pool->doorbell, EPOLLIN, on_doorbell, pool);
        if (r < 0) {
                worker_pool_free(pool);
                return r;
        }

        *ret = pool;
        return 0;
}

void worker_pool_free(struct worker_pool *pool)
{
        if (!pool)
                return;

        pthread_mutex_lock(&pool->mutex);
        pool->closing = true;
        pthread_cond_broadcast(&pool->has_work);
        while (pool->n_threads > 0)
                pthread_cond_wait(&pool->has_no_threads, &pool->mutex);
        pthread_mutex_unlock(&pool->mutex);

        sd_event_source_disable_unref(pool->source);
        closep(&pool->doorbell);
        free(pool);
}
