/* SPDX-License-Identifier: Apache-2.0 */
#include "core/delete-thread.h"

#include <string.h>

#include "base/thread.h"
#include "core/delete.h"
#include "core/orphans.h"
#include "shm/wait.h"

#define LINGER_USEC (5 * USEC_PER_MSEC)

struct delete_thread_job {
        struct delete_thread_job *next;
        slot_id id;
};

void delete_thread_init(struct delete_thread *deleter)
{
        pthread_condattr_t monotonic;

        deleter->last = &deleter->first;
        pthread_cond_init(&deleter->idle, NULL);

        pthread_condattr_init(&monotonic);
        pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
        pthread_cond_init(&deleter->awaited, &monotonic);
        pthread_condattr_destroy(&monotonic);
}

/* Removals come in series. Staying a moment spares each of them the start, or even the waking, of a thread.
 */
static bool has_work_soon(lamina_store *store)
{
        struct delete_thread *deleter = &store->deleter;

        if (!deleter->first && deleter->n_draining == 0) {
                struct timespec until = timespec_of(clock_usec(CLOCK_MONOTONIC) + LINGER_USEC);

                (void) pthread_cond_timedwait(&deleter->awaited, &store->mutex, &until);
        }
        return deleter->first;
}

static void *work(void *argument)
{
        lamina_store *store = argument;
        struct delete_thread *deleter = &store->deleter;

        pthread_mutex_lock(&store->mutex);
        while (has_work_soon(store)) {
                struct delete_thread_job *job = deleter->first;
                int r;

                deleter->first = job->next;
                if (!deleter->first)
                        deleter->last = &deleter->first;
                pthread_mutex_unlock(&store->mutex);

                r = job->id == DELETE_THREAD_ORPHANS ? orphans_remove(store)
                                                     : delete_entry(store, job->id, DELETE_FULLY);
                free(job);

                pthread_mutex_lock(&store->mutex);
                if (r < 0 && deleter->failure == 0) {
                        deleter->failure = r;
                        deleter->message = strdup(lamina_last_error());
                }
        }

        deleter->running = false;
        pthread_cond_broadcast(&deleter->idle);
        pthread_mutex_unlock(&store->mutex);
        return NULL;
}

/* A thread that is not running needs the mutex no more, so it can be joined under it. */
static void join(struct delete_thread *deleter)
{
        if (deleter->joinable)
                pthread_join(deleter->thread, NULL);
        deleter->joinable = false;
}

bool delete_thread_add(lamina_store *store, slot_id id)
{
        struct delete_thread *deleter = &store->deleter;
        struct delete_thread_job *job = calloc(1, sizeof(*job));
        bool running;

        if (!job)
                return false;
        job->id = id;

        pthread_mutex_lock(&store->mutex);
        if (!deleter->running) {
                join(deleter);
                deleter->running = deleter->joinable = thread_start(&deleter->thread, work, store) >= 0;
        }

        running = deleter->running;
        if (running) {
                *deleter->last = job;
                deleter->last = &job->next;
        } else
                free(job);
        pthread_mutex_unlock(&store->mutex);

        return running;
}

int delete_thread_drain(lamina_store *store)
{
        struct delete_thread *deleter = &store->deleter;
        _cleanup_free_ char *message = NULL;
        int r;

        pthread_mutex_lock(&store->mutex);
        deleter->n_draining++;
        pthread_cond_signal(&deleter->awaited);
        while (deleter->running)
                pthread_cond_wait(&deleter->idle, &store->mutex);
        deleter->n_draining--;
        join(deleter);

        r = deleter->failure;
        message = TAKE_PTR(deleter->message);
        deleter->failure = 0;
        pthread_mutex_unlock(&store->mutex);

        return r < 0 ? error_set(r, "%s", message ?: "cannot delete a layer") : 0;
}
