/* SPDX-License-Identifier: Apache-2.0 */
#include "removals.h"

#include <stdatomic.h>
#include <string.h>

#include "log.h"
#include "thread-pool.h"

#define PENDING_MAX 64

struct removal {
        struct task task;
        TAILQ_ENTRY(removal) link;
        struct removals *removals;
        uint64_t serial;
        uint64_t id;
        char name[];
};

struct removals {
        lamina_store *store;
        struct thread_pool *threads;
        atomic_bool failed;

        pthread_mutex_t mutex; /* for all below */
        pthread_cond_t ended;
        TAILQ_HEAD(, removal) pending; /* the oldest first */
        unsigned n_pending;
        uint64_t next_serial;
};

int removal_run(lamina_store *store, uint64_t id)
{
        const struct lamina_remove_options options = {
                .struct_size = sizeof(options),
                .flags = LAMINA_REMOVE_CHILDLESS | LAMINA_REMOVE_DEFER,
                .id = id,
        };

        return lamina_remove(store, NULL, &options);
}

static void run(struct task *task)
{
        _cleanup_free_ struct removal *removal = CONTAINER_OF(task, struct removal, task);
        struct removals *removals = removal->removals;
        int r = removal_run(removals->store, removal->id);

        if (r < 0 && r != -ENOENT) {
                log_warning("%s", lamina_last_error());
                atomic_store(&removals->failed, true);
        }

        LOCKED(&removals->mutex);
        TAILQ_REMOVE(&removals->pending, removal, link);
        removals->n_pending--;
        pthread_cond_broadcast(&removals->ended);
}

bool removals_begin(struct removals *removals, const struct lamina_info *layer)
{
        size_t size = strlen(layer->name) + 1;
        struct removal *removal;

        if (layer->kind == LAMINA_KIND_COMMITTED || layer->n_mounts > 0)
                return false;

        LOCKED(&removals->mutex);
        removal = removals->n_pending < PENDING_MAX ? malloc(sizeof(*removal) + size) : NULL;
        if (!removal)
                return false;

        *removal = (struct removal){
                .task.run = run, .removals = removals, .serial = removals->next_serial++, .id = layer->id
        };
        memcpy(removal->name, layer->name, size);
        if (thread_pool_submit(removals->threads, &removal->task) < 0) {
                free(removal);
                return false;
        }

        TAILQ_INSERT_TAIL(&removals->pending, removal, link);
        removals->n_pending++;
        return true;
}

static bool is_pending(const struct removals *removals, const char *name, uint64_t before)
{
        for (const struct removal *removal = TAILQ_FIRST(&removals->pending);
             removal && removal->serial < before; removal = TAILQ_NEXT(removal, link))
                if (!name || strcmp(removal->name, name) == 0)
                        return true;
        return false;
}

void removals_await(struct removals *removals, const char *name)
{
        LOCKED(&removals->mutex);
        for (uint64_t before = removals->next_serial; is_pending(removals, name, before);)
                pthread_cond_wait(&removals->ended, &removals->mutex);
}

bool removals_take_failure(struct removals *removals)
{
        return atomic_exchange(&removals->failed, false);
}

int removals_new(lamina_store *store, struct removals **ret)
{
        _cleanup_free_ struct removals *removals = malloc(sizeof(*removals));
        int r;

        if (!removals)
                return -ENOMEM;

        *removals = (struct removals){
                .store = store,
                .mutex = PTHREAD_MUTEX_INITIALIZER,
                .ended = PTHREAD_COND_INITIALIZER,
                .pending = TAILQ_HEAD_INITIALIZER(removals->pending),
        };
        r = thread_pool_new(PENDING_MAX, &removals->threads);
        if (r >= 0)
                *ret = TAKE_PTR(removals);
        return r;
}

void removals_free(struct removals *removals)
{
        if (removals)
                thread_pool_free(removals->threads);
        free(removals);
}
