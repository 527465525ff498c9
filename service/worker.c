/* SPDX-License-Identifier: Apache-2.0 */
#include "worker.h"

#include <sys/eventfd.h>

#include "log.h"

STAILQ_HEAD(work_queue, work);

struct worker_pool {
        struct thread_pool *threads;
        sd_event_source *source;
        int doorbell;
        size_t n_unfinished; /* the loop's own count */

        pthread_mutex_t mutex; /* for `finished` */
        struct work_queue finished;
};

void worker_notify(struct worker_pool *pool, struct work *notice)
{
        bool was_empty;

        pthread_mutex_lock(&pool->mutex);
        was_empty = STAILQ_EMPTY(&pool->finished);
        STAILQ_INSERT_TAIL(&pool->finished, notice, link);
        pthread_mutex_unlock(&pool->mutex);

        if (was_empty)
                (void) eventfd_write(pool->doorbell, 1);
}

static void run_work(struct task *task)
{
        struct work *work = CONTAINER_OF(task, struct work, task);

        work->run(work);
        worker_notify(work->pool, work);
}

void worker_submit(struct worker_pool *pool, struct work *work)
{
        pool->n_unfinished++;
        work->pool = pool;
        work->task.run = run_work;
        if (thread_pool_submit(pool->threads, &work->task) >= 0)
                return;

        /* Work such as dropping a caller's mounts must not be lost, so a stalled loop is the lesser evil. */
        log_warning("cannot start a thread; working on the main one");
        run_work(&work->task);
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
        work = STAILQ_FIRST(&pool->finished);
        STAILQ_INIT(&pool->finished);
        pthread_mutex_unlock(&pool->mutex);

        for (; work; work = next) {
                next = STAILQ_NEXT(work, link);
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
                .mutex = PTHREAD_MUTEX_INITIALIZER,
                .finished = STAILQ_HEAD_INITIALIZER(pool->finished),
        };
        r = pool->doorbell < 0 ? -errno : thread_pool_new(max_threads, &pool->threads);
        if (r >= 0)
                r = sd_event_add_io(event, &pool->source, pool->doorbell, EPOLLIN, on_doorbell, pool);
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

        thread_pool_free(pool->threads);
        sd_event_source_disable_unref(pool->source);
        closep(&pool->doorbell);
        free(pool);
}
