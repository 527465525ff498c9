/* SPDX-License-Identifier: Apache-2.0 */
#include "store/deleter.h"

#include <string.h>

#include "base/thread.h"
#include "store/delete.h"
#include "store/orphans.h"

struct deleter_job {
        struct deleter_job *next;
        slot_id id;
};

void deleter_init(struct deleter *deleter)
{
        deleter->last = &deleter->first;
        pthread_cond_init(&deleter->idle, NULL);
}

static void *work(void *argument)
{
        lamina_store *store = argument;
        struct deleter *deleter = &store->deleter;

        pthread_mutex_lock(&store->mutex);
        while (deleter->first) {
                struct deleter_job *job = deleter->first;
                int r;

                deleter->first = job->next;
                if (!deleter->first)
                        deleter->last = &deleter->first;
                pthread_mutex_unlock(&store->mutex);

                r = job->id == DELETER_ORPHANS ? orphans_remove(store)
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
static void join(struct deleter *deleter)
{
        if (deleter->joinable)
                pthread_join(deleter->thread, NULL);
        deleter->joinable = false;
}

bool deleter_add(lamina_store *store, slot_id id)
{
        struct deleter *deleter = &store->deleter;
        struct deleter_job *job = calloc(1, sizeof(*job));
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

int deleter_drain(lamina_store *store)
{
        struct deleter *deleter = &store->deleter;
        _cleanup_free_ char *message = NULL;
        int r;

        pthread_mutex_lock(&store->mutex);
        while (deleter->running)
                pthread_cond_wait(&deleter->idle, &store->mutex);
        join(deleter);

        r = deleter->failure;
        message = TAKE_PTR(deleter->message);
        deleter->failure = 0;
        pthread_mutex_unlock(&store->mutex);

        return r < 0 ? error_set(r, "%s", message ?: "cannot delete a layer") : 0;
}
