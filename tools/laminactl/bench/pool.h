/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Teams of workers, as processes or threads. They start and attach once, sleep between phases, and share
 * out the work through a counter in shared memory, so that a phase measures the store and little else.
 */
#pragma once

#include "bench/operations.h"

#define TEAMS_MAX 2
#define NAME_SIZE 32

/* One operation on each of settings->n_layers names. They must have existed before pool_start(). */
struct task {
        operation_fn operation;
        char (*names)[NAME_SIZE];
};

struct pool;

/* Threads share `store`, and each process opens its own. Call pool_stop() even if this fails. */
int pool_start(const struct settings *settings, lamina_store *store, unsigned n_teams, struct pool **ret);

/*
 * Gives each of the first `n_tasks` teams its task, and waits until the tasks and the work that they deferred
 * are done. The latencies, one for each operation, belong to the pool.
 */
int pool_run(struct pool *pool, const struct task *tasks, unsigned n_tasks, uint64_t *ret_nsec,
             uint64_t **ret_latencies);

/* Ends the workers and frees the pool. Accepts NULL. */
int pool_stop(struct pool *pool);
