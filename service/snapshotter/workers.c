/* SPDX-License-Identifier: Apache-2.0 */
#include "workers.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

#define THREADS_MAX 1024
#define IDLE_SECONDS 10

struct workers {
        pthread_mutex_t mutex;
        pthread_cond_t queued;
        pthread_cond_t ended;
        STAILQ_HEAD(, job) jobs;
        unsigned n_jobs;
        unsigned n_threads;
        unsigned n_idle;
        bool stopping;
        bool has_unjoined;
        pthread_t unjoined; /* the last thread to end; each joins the one before it */
};

/* Returns NULL when the thread is no longer needed. */
static struct job *wait_for_job(struct workers *workers)
{
        struct timespec deadline;
        struct job *job;
        int r = 0;

        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_sec += IDLE_SECONDS;

        workers->n_idle++;
        while (workers->n_jobs == 0 && !workers->stopping && r != ETIMEDOUT)
                r = pthread_cond_clockwait(&workers->queued, &workers->mutex, CLOCK_MONOTONIC, &deadline);
        workers->n_idle--;

        job = STAILQ_FIRST(&workers->jobs);
        if (job) {
                STAILQ_REMOVE_HEAD(&workers->jobs, link);
                workers->n_jobs--;
        }
        return job;
}

static void *work(void *userdata)
{
        struct workers *workers = userdata;
        struct job *job;
        pthread_t previous;
        bool has_previous;

        pthread_mutex_lock(&workers->mutex);
        while ((job = wait_for_job(workers))) {
                pthread_mutex_unlock(&workers->mutex);
                job->run(job);
                pthread_mutex_lock(&workers->mutex);
        }

        previous = workers->unjoined;
        has_previous = workers->has_unjoined;
        workers->unjoined = pthread_self();
        workers->has_unjoined = true;
        workers->n_threads--;
        pthread_cond_signal(&workers->ended);
        pthread_mutex_unlock(&workers->mutex);

        if (has_previous)
                pthread_join(previous, NULL);
        return NULL;
}

int workers_new(struct workers **ret)
{
        struct workers *workers = calloc(1, sizeof(*workers));

        if (!workers)
                return -ENOMEM;

        pthread_mutex_init(&workers->mutex, NULL);
        pthread_cond_init(&workers->queued, NULL);
        pthread_cond_init(&workers->ended, NULL);
        STAILQ_INIT(&workers->jobs);

        *ret = workers;
        return 0;
}

void workers_free(struct workers *workers)
{
        if (!workers)
                return;

        pthread_mutex_lock(&workers->mutex);
        workers->stopping = true;
        pthread_cond_broadcast(&workers->queued);
        while (workers->n_threads > 0)
                pthread_cond_wait(&workers->ended, &workers->mutex);
        pthread_mutex_unlock(&workers->mutex);

        if (workers->has_unjoined)
                pthread_join(workers->unjoined, NULL);
        free(workers);
}

int workers_submit(struct workers *workers, struct job *job)
{
        pthread_t thread;
        int r = 0;

        pthread_mutex_lock(&workers->mutex);
        if (workers->n_jobs >= workers->n_idle && workers->n_threads < THREADS_MAX) {
                r = -pthread_create(&thread, NULL, work, workers);
                if (r == 0)
                        workers->n_threads++;
        }
        if (workers->n_threads > 0) {
                STAILQ_INSERT_TAIL(&workers->jobs, job, link);
                workers->n_jobs++;
                r = 0;
        }
        pthread_mutex_unlock(&workers->mutex);

        pthread_cond_signal(&workers->queued);
        return r;
}
