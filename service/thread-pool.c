/* SPDX-License-Identifier: Apache-2.0 */
#include "thread-pool.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

#define IDLE_SECONDS 2

struct thread_pool {
        unsigned max_threads;

        pthread_mutex_t mutex; /* for all below */
        pthread_cond_t queued;
        pthread_cond_t ended;
        STAILQ_HEAD(, task) tasks;
        unsigned n_threads;
        unsigned n_idle;
        bool is_rousing; /* a thread was woken or started, and has not looked at the tasks yet */
        bool stopping;
        bool has_unjoined;
        pthread_t unjoined; /* the last thread to end; each joins the one before it */
};

static void *work(void *userdata);

/*
 * Only one thread is on its way at a time, and it rouses the next if tasks are left. So while the processors
 * are busy, the threads that run take task after task, and no others wake up in vain.
 */
static int rouse(struct thread_pool *pool, bool *ret_must_signal)
{
        pthread_t thread;
        int r;

        *ret_must_signal = !pool->is_rousing && pool->n_idle > 0;
        if (*ret_must_signal)
                pool->is_rousing = true;
        if (pool->is_rousing || pool->n_threads == pool->max_threads)
                return 0;

        r = -pthread_create(&thread, NULL, work, pool);
        if (r == 0) {
                pool->n_threads++;
                pool->is_rousing = true;
        }
        return r;
}

/* Returns NULL when the thread is no longer needed. */
static struct task *wait_for_task(struct thread_pool *pool)
{
        struct timespec deadline;
        struct task *task;
        int r = 0;

        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_sec += IDLE_SECONDS;

        pool->n_idle++;
        while (STAILQ_EMPTY(&pool->tasks) && !pool->stopping && r != ETIMEDOUT) {
                r = pthread_cond_clockwait(&pool->queued, &pool->mutex, CLOCK_MONOTONIC, &deadline);
                pool->is_rousing = false;
        }
        pool->n_idle--;

        task = STAILQ_FIRST(&pool->tasks);
        if (task)
                STAILQ_REMOVE_HEAD(&pool->tasks, link);
        return task;
}

static void *work(void *userdata)
{
        struct thread_pool *pool = userdata;
        struct task *task;
        pthread_t previous;
        bool has_previous;

        (void) pthread_setname_np(pthread_self(), "laminad-worker");
        pthread_mutex_lock(&pool->mutex);
        pool->is_rousing = false;
        while ((task = wait_for_task(pool))) {
                bool must_signal = false;

                if (!STAILQ_EMPTY(&pool->tasks))
                        (void) rouse(pool, &must_signal);
                pthread_mutex_unlock(&pool->mutex);
                if (must_signal)
                        pthread_cond_signal(&pool->queued);

                task->run(task);
                pthread_mutex_lock(&pool->mutex);
        }

        previous = pool->unjoined;
        has_previous = pool->has_unjoined;
        pool->unjoined = pthread_self();
        pool->has_unjoined = true;
        pool->n_threads--;
        pthread_cond_signal(&pool->ended);
        pthread_mutex_unlock(&pool->mutex);

        if (has_previous)
                pthread_join(previous, NULL);
        return NULL;
}

int thread_pool_new(unsigned max_threads, struct thread_pool **ret)
{
        struct thread_pool *pool = calloc(1, sizeof(*pool));

        if (!pool)
                return -ENOMEM;

        pool->max_threads = max_threads;
        pthread_mutex_init(&pool->mutex, NULL);
        pthread_cond_init(&pool->queued, NULL);
        pthread_cond_init(&pool->ended, NULL);
        STAILQ_INIT(&pool->tasks);

        *ret = pool;
        return 0;
}

void thread_pool_free(struct thread_pool *pool)
{
        if (!pool)
                return;

        pthread_mutex_lock(&pool->mutex);
        pool->stopping = true;
        pthread_cond_broadcast(&pool->queued);
        while (pool->n_threads > 0)
                pthread_cond_wait(&pool->ended, &pool->mutex);
        pthread_mutex_unlock(&pool->mutex);

        if (pool->has_unjoined)
                pthread_join(pool->unjoined, NULL);
        free(pool);
}

int thread_pool_submit(struct thread_pool *pool, struct task *task)
{
        bool must_signal;
        int r;

        pthread_mutex_lock(&pool->mutex);
        r = rouse(pool, &must_signal);
        if (pool->n_threads > 0) {
                STAILQ_INSERT_TAIL(&pool->tasks, task, link);
                r = 0;
        }
        pthread_mutex_unlock(&pool->mutex);

        if (must_signal)
                pthread_cond_signal(&pool->queued);
        return r;
}
