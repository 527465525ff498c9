/* SPDX-License-Identifier: Apache-2.0 */
/* Runs whatever may block on a thread pool, so that the event loop never does, and reports back to the loop.
 */
#pragma once

#include <stdbool.h>
#include <systemd/sd-event.h>

#include "thread-pool.h"

struct work {
        void (*run)(struct work *work);  /* on a worker */
        void (*done)(struct work *work); /* afterwards, on the loop; may free the work */

        /* The pool's own. */
        struct task task;
        struct worker_pool *pool;
        STAILQ_ENTRY(work) link;
};

struct worker_pool;

int worker_pool_new(sd_event *event, unsigned max_threads, struct worker_pool **ret);

/* Only for an idle pool. Accepts NULL. */
void worker_pool_free(struct worker_pool *pool);

/* These two are for the loop's thread. */
void worker_submit(struct worker_pool *pool, struct work *work);
bool worker_pool_is_idle(const struct worker_pool *pool);

/* From inside run(): has the loop call done() of `notice`, which has no run(), before that of the work. */
void worker_notify(struct worker_pool *pool, struct work *notice);
