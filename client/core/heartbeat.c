/* SPDX-License-Identifier: Apache-2.0 */
#include "core/heartbeat.h"

#include <stdatomic.h>

#include "base/thread.h"
#include "shm/slot.h"
#include "shm/wait.h"

/* A disk that has hung cannot be told from a slow one, and waits must end all the same. */
#define LIMIT_USEC (900 * USEC_PER_SEC)

static _Thread_local _Atomic bool paused;

static void *beat(void *argument)
{
        struct heartbeat *heartbeat = argument;

        for (uint64_t n = 0; n < LIMIT_USEC / WAIT_SLICE_USEC && !heartbeat->ending; n++)
                if (futex_sleep(&heartbeat->ending, false, WAIT_SLICE_USEC) && !*heartbeat->paused)
                        slot_beat(heartbeat->segment, heartbeat->id);
        return NULL;
}

void heartbeat_start(struct heartbeat *heartbeat, lamina_store *store, slot_id id)
{
        KEEP_ERROR();

        *heartbeat = (struct heartbeat){ .segment = store->segment, .id = id, .paused = &paused };
        if (id == 0 || thread_start(&heartbeat->thread, beat, heartbeat) < 0)
                heartbeat->segment = NULL;
}

void heartbeat_end(struct heartbeat *heartbeat)
{
        if (!heartbeat->segment)
                return;

        heartbeat->ending = true;
        futex_wake(&heartbeat->ending);
        pthread_join(heartbeat->thread, NULL);
}

bool heartbeat_pause(void)
{
        return atomic_exchange(&paused, true);
}

void heartbeat_resume(const bool *was_paused)
{
        paused = *was_paused;
}
