/* SPDX-License-Identifier: Apache-2.0 */
/* Running a scenario in a victim process, and judging what it leaves. */
#pragma once

#include <sys/types.h>

#include "rig/faults.h"
#include "rig/scenario.h"
#include "support/workers.h"

/* Shared with the victim. */
struct outcome {
        bool returned;
        int result;
        char message[512];
        struct faults faults;
};

struct trial {
        struct world world;
        const struct scenario *scenario;
        struct outcome *outcome;
        int log_fd;
        pid_t victim;
        char point[64]; /* where the victim died or stopped */
};

/*
 * Calls `function` for each scenario, or for the one that $LAMINA_TEST_SCENARIO names, in a process of its
 * own and `n_workers` at a time. Returns how many failed.
 */
unsigned trials_run(unsigned n_workers, void (*function)(struct trial *trial));

/* For a test that runs one by itself. Moves the process into a world of its own. */
void trial_init(struct trial *trial, const char *scenario);

/* Where no power is cut, a small tmpfs serves as the disk, and makes trials quick. */
void trial_use_memory(struct trial *trial);

/* Makes the store as the scenario wants it. */
void trial_prepare(struct trial *trial);

typedef void (*arm_fn)(const struct trial *trial, unsigned n);

/* Starts the victim, which calls `arm` just before what is under trial. */
void trial_start(struct trial *trial, arm_fn arm, unsigned n);

/* At the Nth crash point. */
void arm_kill(const struct trial *trial, unsigned n);
void arm_stop(const struct trial *trial, unsigned n);

/* Before the Nth call that changes a file, or the Nth flush. These find steps that have no crash point. */
void arm_kill_at_call(const struct trial *trial, unsigned n);
void arm_kill_at_flush(const struct trial *trial, unsigned n);

/* Returns whether the victim was killed or stopped, rather than coming to its end. */
bool trial_wait(struct trial *trial);

static inline bool trial_acknowledged(const struct trial *trial)
{
        return trial->outcome->returned && trial->outcome->result >= 0;
}

/* Does it again in this process: it must work, or say that it is done. */
void trial_repeat(struct trial *trial);

/* Loses the segment, before anyone has cleaned up after the victim. */
void trial_rebuild(struct trial *trial);

/* The store must be in one of the scenario's states, and if `done` in the last. Returns whether it is. */
bool trial_judge(struct trial *trial, bool done, bool rebooted);

/* Judges, completes the scenario if need be, and ends the store, in which nothing may have leaked. */
void trial_finish(struct trial *trial, bool done, bool rebooted);

/* Runs `act` in a new client, which must stop at `point`. */
pid_t stop_during(struct world *world, int (*act)(lamina_store *store), const char *point);

/* Runs `function` in a child, with a descriptor for its errors as the index. It must fail, and say
 * `expected`. */
void assert_complains(worker_fn function, const void *argument, const char *expected);
