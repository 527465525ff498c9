/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The unit of the long mode: one new store on a disk of its own, which goes through kills and power cuts
 * under both workloads, and must in the end be as empty as it began. The registry must be running.
 */
#pragma once

#include "rig/image-workload.h"

/* Of all series, in shared memory. */
struct series_totals {
        atomic_uint n_kills, n_cuts, n_changes;
        atomic_uint cuts_msec; /* the CPU time of cutting, mounting again and verifying */
        struct action_counts actions;
};

struct series {
        unsigned seed;
        const char *form; /* NULL for a new store's default */
        const char *filesystem;
        unsigned n_kills, n_cuts;
        struct series_totals *totals;

        /* For tests of the verification: called on the open store before the last one. May be NULL. */
        void (*tamper)(struct image_workload *workload, lamina_store *store);
};

/* Each cut comes after this many of the kills. */
#define KILLS_PER_CUT 5

/* Moves the process into a world of its own, and ends it on a failure. */
void series_run(const struct series *series);
