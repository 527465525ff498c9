/* SPDX-License-Identifier: Apache-2.0 */
#include "image/layer-workers.h"

#include <sys/param.h>
#include <time.h>

#include "base/error.h"
#include "base/thread.h"
#include "image/bounds.h"

/* Spare threads go on with later layers while theirs wait for a large one below. */
#define THREADS_PER_JOB 3

struct layer_workers {
        layer_worker_fn function;
        void *userdata;
        struct observer *observer;
        size_t n_jobs, limit;

        pthread_mutex_t mutex; /* guards all that follows */
        pthread_cond_t changed;
        size_t n_started, n_counted;
        bool *succeeded;
        int result;
        struct saved_error error;
};

/* Jobs start in order, so the lowest unfinished one is always running and no wait for it can deadlock. */
static bool start_job(struct layer_workers *workers, struct worker_job *ret)
{
        while (workers->result == 0 && workers->n_started < workers->n_jobs) {
                if (workers->n_counted < workers->limit) {
                        workers->n_counted++;
                        *ret = (struct worker_job){ .workers = workers,
                                                    .index = workers->n_started++,
                                                    .counted = true };
                        return true;
                }
                pthread_cond_wait(&workers->changed, &workers->mutex);
        }
        return false;
}

static void make_room(struct worker_job *job)
{
        job->workers->n_counted -= job->counted;
        job->counted = false;
        pthread_cond_broadcast(&job->workers->changed);
}

static void *work(void *argument)
{
        struct layer_workers *workers = argument;
        struct worker_job job;

        pthread_mutex_lock(&workers->mutex);
        while (start_job(workers, &job)) {
                int r;

                pthread_mutex_unlock(&workers->mutex);
                r = workers->function(workers->userdata, &job);
                pthread_mutex_lock(&workers->mutex);

                workers->succeeded[job.index] = r >= 0;
                if (r < 0 && workers->result == 0) {
                        workers->result = r;
                        error_save(&workers->error);
                        observer_stop(workers->observer);
                }
                make_room(&job);
        }
        pthread_mutex_unlock(&workers->mutex);
        return NULL;
}

int layer_workers_run(size_t n_jobs, uint64_t limit, struct observer *observer, layer_worker_fn function,
                      void *userdata)
{
        _cleanup_free_ bool *succeeded = calloc(n_jobs + 1, sizeof(*succeeded));
        struct layer_workers workers = {
                .function = function,
                .userdata = userdata,
                .observer = observer,
                .n_jobs = n_jobs,
                .limit = limit == 0 ? JOBS_DEFAULT : MIN(limit, JOBS_MAX),
                .mutex = PTHREAD_MUTEX_INITIALIZER,
                .changed = PTHREAD_COND_INITIALIZER,
                .succeeded = succeeded,
        };
        pthread_t threads[THREADS_PER_JOB * JOBS_MAX];
        size_t n_threads = 0;

        if (!succeeded)
                return error_oom();

        /* This thread works too, so a thread that cannot be had only costs time. */
        while (n_threads + 1 < MIN(n_jobs, THREADS_PER_JOB * workers.limit) &&
               thread_start(&threads[n_threads], work, &workers) >= 0)
                n_threads++;
        work(&workers);
        while (n_threads > 0)
                pthread_join(threads[--n_threads], NULL);

        if (workers.result < 0)
                error_restore(&workers.error);
        return workers.result;
}

int layer_workers_await_previous(struct worker_job *job)
{
        const long second = 1000000000;
        struct layer_workers *workers = job->workers;
        struct timespec deadline;
        bool timed_out = false;
        int r;

        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_nsec += second / 10;
        deadline.tv_sec += deadline.tv_nsec / second;
        deadline.tv_nsec %= second;

        pthread_mutex_lock(&workers->mutex);
        if (job->counted)
                make_room(job);
        for (;;) {
                if (workers->result < 0)
                        r = error_set(-ECANCELED, "cancelled");
                else
                        r = job->index == 0 || workers->succeeded[job->index - 1] ? 0 : -EAGAIN;
                if (r != -EAGAIN || timed_out)
                        break;
                timed_out = pthread_cond_clockwait(&workers->changed, &workers->mutex, CLOCK_MONOTONIC,
                                                   &deadline) != 0;
        }
        pthread_mutex_unlock(&workers->mutex);
        return r;
}
