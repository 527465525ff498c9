/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The long mode's addition to the mixed workload. Workers pull and stream images, change files in writable
 * layers, commit, checkpoint, fork and roll back those, and prune. As in rig/workload.h, each has names of
 * its own, and notes what it is about to do and what was acknowledged. Here a note also says which files a
 * layer or an image must show.
 */
#pragma once

#include <stdatomic.h>

#include "rig/world.h"

enum action {
        ACTION_PULL,
        ACTION_STREAM,
        ACTION_CREATE,
        ACTION_WRITE,
        ACTION_COMMIT,
        ACTION_CHECKPOINT,
        ACTION_FORK,
        ACTION_ROLLBACK,
        ACTION_REMOVE,
        ACTION_PRUNE,
        N_ACTIONS
};

/* Several workloads may add to one of these, in shared memory. */
struct action_counts {
        atomic_uint done[N_ACTIONS], killed[N_ACTIONS];
        atomic_uint n_partial, n_evicted; /* pulls that spared a download; images that a prune took */
        atomic_uint n_early;              /* streams that were mounted before their image was whole */
        atomic_uint usec[N_ACTIONS];      /* about how long each takes */
};

const char *action_name(enum action action);

struct image_workload;

struct image_workload *image_workload_new(struct action_counts *counts);

/* Calls `doom`, unless that is NULL, just before the action and with the time that it usually takes. */
void image_workload_step(struct image_workload *workload, lamina_store *store, unsigned worker,
                         void (*doom)(unsigned usec));

/* For a killed worker's successor: finds out what became of the action that was under way. */
void image_workload_take_over(struct image_workload *workload, lamina_store *store, unsigned worker);

/* With no worker running: all that was acknowledged is there. Returns how many layers without a ChainID it
 * answers for. */
unsigned image_workload_verify(struct image_workload *workload, lamina_store *store, bool rebooted);

/* At the end: a prune must take all that streams have left. */
void image_workload_finish(lamina_store *store);
