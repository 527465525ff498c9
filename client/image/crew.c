/* SPDX-License-Identifier: Apache-2.0 */
#include "image/crew.h"

#include <sys/param.h>
#include <time.h>

#include "base/error.h"
#include "base/thread.h"
#include "image/bounds.h"

/* Spare threads go on with later layers while theirs wait for a large one below. */
#define THREADS_PER_JOB 3

struct crew {
        crew_fn function;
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
static bool start_job(struct crew *crew, struct crew_job *ret)
{
        while (crew->result == 0 && crew->n_started < crew->n_jobs) {
                if (crew->n_counted < crew->limit) {
                        crew->n_counted++;
                        *ret = (struct crew_job){ .crew = crew, .index = crew->n_started++, .counted = true };
                        return true;
                }
                pthread_cond_wait(&crew->changed, &crew->mutex);
        }
        return false;
}

static void make_room(struct crew_job *job)
{
        job->crew->n_counted -= job->counted;
        job->counted = false;
        pthread_cond_broadcast(&job->crew->changed);
}

static void *work(void *argument)
{
        struct crew *crew = argument;
        struct crew_job job;

        pthread_mutex_lock(&crew->mutex);
        while (start_job(crew, &job)) {
                int r;

                pthread_mutex_unlock(&crew->mutex);
                r = crew->function(crew->userdata, &job);
                pthread_mutex_lock(&crew->mutex);

                crew->succeeded[job.index] = r >= 0;
                if (r < 0 && crew->result == 0) {
                        crew->result = r;
                        error_save(&crew->error);
                        observer_stop(crew->observer);
                }
                make_room(&job);
        }
        pthread_mutex_unlock(&crew->mutex);
        return NULL;
}

int crew_run(size_t n_jobs, uint64_t limit, struct observer *observer, crew_fn function, void *userdata)
{
        _cleanup_free_ bool *succeeded = calloc(n_jobs + 1, sizeof(*succeeded));
        struct crew crew = {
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
        while (n_threads + 1 < MIN(n_jobs, THREADS_PER_JOB * crew.limit) &&
               thread_start(&threads[n_threads], work, &crew) >= 0)
                n_threads++;
        work(&crew);
        while (n_threads > 0)
                pthread_join(threads[--n_threads], NULL);

        if (crew.result < 0)
                error_restore(&crew.error);
        return crew.result;
}

int crew_await_previous(struct crew_job *job)
{
        const long second = 1000000000;
        struct crew *crew = job->crew;
        struct timespec deadline;
        bool timed_out = false;
        int r;

        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_nsec += second / 10;
        deadline.tv_sec += deadline.tv_nsec / second;
        deadline.tv_nsec %= second;

        pthread_mutex_lock(&crew->mutex);
        if (job->counted)
                make_room(job);
        for (;;) {
                if (crew->result < 0)
                        r = error_set(-ECANCELED, "cancelled");
                else
                        r = job->index == 0 || crew->succeeded[job->index - 1] ? 0 : -EAGAIN;
                if (r != -EAGAIN || timed_out)
                        break;
                timed_out =
                        pthread_cond_clockwait(&crew->changed, &crew->mutex, CLOCK_MONOTONIC, &deadline) != 0;
        }
        pthread_mutex_unlock(&crew->mutex);
        return r;
}
