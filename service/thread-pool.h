/* SPDX-License-Identifier: Apache-2.0 */
/* A pool that starts a thread whenever none is idle, so that a slow task delays no other. */
#pragma once

#include <sys/queue.h>

struct thread_pool;

struct task {
        void (*run)(struct task *task);
        STAILQ_ENTRY(task) link;
};

/* Threads end when they have been idle for a while. Past `max_threads`, tasks wait their turn. */
int thread_pool_new(unsigned max_threads, struct thread_pool **ret);

/* Waits for the tasks that were submitted. Accepts NULL. */
void thread_pool_free(struct thread_pool *pool);

/* Fails only if there is no thread at all and none can be started. */
int thread_pool_submit(struct thread_pool *pool, struct task *task);
