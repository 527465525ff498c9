/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Signs of life for work that has no progress to show, such as a single syncfs() on a slow disk. A thread
 * gives them, so they end when the process is stopped or frozen, and waiters then time out as they should.
 */
#pragma once

#include "core/store.h"

struct heartbeat {
        struct segment *segment; /* NULL while there is no thread */
        slot_id id;
        pthread_t thread;
        _Atomic uint32_t ending;
        const _Atomic bool *paused; /* of the thread that does the work */
};

/* For the owner of `id`; 0 starts nothing. Without a thread, the work is only taken for stalled sooner. */
void heartbeat_start(struct heartbeat *heartbeat, lamina_store *store, slot_id id);
void heartbeat_end(struct heartbeat *heartbeat);

/* Beats until the end of the scope. */
#define HEARTBEAT(store, id)                                                                                 \
        _cleanup_(heartbeat_end) struct heartbeat heartbeat_;                                                \
        heartbeat_start(&heartbeat_, store, id)

bool heartbeat_pause(void);
void heartbeat_resume(const bool *was_paused);

/* Silences this thread's heartbeats until the end of the scope. For the program's callbacks, which may hang.
 */
#define HEARTBEAT_PAUSE() _cleanup_(heartbeat_resume) _unused_ bool was_paused_ = heartbeat_pause()
