/* SPDX-License-Identifier: Apache-2.0 */
/* Stops a client at each step of each scenario, and has a rival try the same meanwhile. */
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "rig/trial.h"
#include "support/workers.h"

/* Only a stopped client is ever waited for, so a slow machine cannot make this run out wrongly. */
#define TIMEOUT_USEC 20000

static struct {
        atomic_uint n_trials, n_timeouts;
} * tally;

/* Returns whether the victim holds anything. */
static bool list_all(const struct trial *trial)
{
        struct lamina_lock_info lock = { .struct_size = sizeof(lock) };
        struct lamina_info layer = { .struct_size = sizeof(layer) };
        bool holds = false;
        uint64_t cursor = 0;
        int r;

        while ((r = lamina_layer_next(trial->world.store, 0, &cursor, &layer)) > 0)
                continue;
        require_ok(r);

        for (cursor = 0; (r = lamina_lock_next(trial->world.store, &cursor, &lock)) > 0;)
                holds = holds || lock.pid == (uint64_t) trial->victim;
        require_ok(r);
        return holds;
}

/* Even on the parent that the victim uses. */
static void work_beside(const struct trial *trial)
{
        const char *name = "bystander", *parent = trial->scenario->is_first ? NULL : "base";
        lamina_store *store = trial->world.store;
        int r = create_with(store, name, parent, 0);

        /* A digest differs from run to run, and so is now and then in the same stripe of the index. */
        if (r == -ETIMEDOUT && strstr(lamina_last_error(), "a lock of the name index")) {
                name = "onlooker";
                r = create_with(store, name, parent, 0);
        }

        require_ok(r);
        require_ok(write_file(store, name, "notes"));
        require_ok(set_label(store, name, "a"));
        require_ok(remove_ref(store, name, 0));
}

static void require_blamed(const struct trial *trial)
{
        char holder[64];

        (void) snprintf(holder, sizeof(holder), "pid %d (crash-stop", trial->victim);
        require(strstr(lamina_last_error(), holder), "%s is not named in: %s", holder, lamina_last_error());
        tally->n_timeouts++;
}

static int compete(struct trial *trial)
{
        bool holds;
        int r;

        /* A new client, since opening must not hang either. Only one who builds the segment can keep it out.
         */
        world_close(&trial->world);
        r = world_try_open(&trial->world);
        if (r < 0) {
                require(r == -ETIMEDOUT && trial->scenario->opens, "%s", lamina_last_error());
                require_blamed(trial);
                return r;
        }

        holds = list_all(trial);
        work_beside(trial);

        r = trial->scenario->act(trial->world.store);
        if (r == -ETIMEDOUT) {
                require_blamed(trial);
                require(holds || trial->scenario->unlisted,
                        "the list of locks lacks what the rival waited for: %s", lamina_last_error());
        } else
                require(r >= 0 || r == trial->scenario->repeated, "the rival: %s", lamina_last_error());
        return r;
}

/* Returns false once the scenario has fewer than `n` steps. */
static bool stop_at(struct trial *trial, unsigned n)
{
        const struct outcome *outcome = trial->outcome;
        int rival = -EAGAIN;
        bool stopped;

        trial->world.timeout_usec = 0;
        trial_prepare(trial);
        trial_start(trial, arm_stop, n);

        stopped = trial_wait(trial);
        if (stopped) {
                trial->world.timeout_usec = TIMEOUT_USEC;
                rival = compete(trial);
                world_close(&trial->world);
                trial->world.timeout_usec = 0;

                require_system(kill(trial->victim, SIGCONT));
                require(!trial_wait(trial), "it stopped again");
                tally->n_trials++;
        }

        require(outcome->result >= 0 || outcome->result == trial->scenario->repeated, "the victim: %s",
                outcome->message);
        require(outcome->result >= 0 || rival >= 0, "neither won: %s", outcome->message);
        trial_finish(trial, true, false);
        return stopped;
}

static void stop_everywhere(struct trial *trial)
{
        unsigned n = 1;

        trial_use_memory(trial);
        while (stop_at(trial, n))
                n++;
        require(n > 1, "it has no crash point");
}

static void test_each_step(void **state)
{
        (void) state;

        /* Many at a time, as they mostly wait. */
        assert_int_equal(trials_run(6, stop_everywhere), 0);
        print_message("%u stops, and %u timeouts that named the holder\n", tally->n_trials,
                      tally->n_timeouts);
        assert_true(tally->n_timeouts > 0 || getenv("LAMINA_TEST_SCENARIO"));
}

int main(void)
{
        const struct CMUnitTest tests[] = { cmocka_unit_test(test_each_step) };

        tally = shared_memory(sizeof(*tally));
        return cmocka_run_group_tests(tests, NULL, NULL);
}
