/* SPDX-License-Identifier: Apache-2.0 */
/* ENOSPC and EIO at each write and each flush of each scenario. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "rig/faults.h"
#include "rig/trial.h"
#include "support/workers.h"

static struct {
        atomic_uint n_trials, n_errors;
} * tally;

static struct faults *plan;

static void arm_faults(const struct trial *trial, unsigned n)
{
        (void) trial, (void) n;
        faults = plan;
}

static void require_honest(const struct trial *trial)
{
        const struct outcome *outcome = trial->outcome;

        if (outcome->result >= 0) {
                /* A repair that fails is tried again. */
                require(!plan->lost_tree || trial->scenario->act == lamina_store_reap,
                        "it reported success, though files were not flushed");
                return;
        }

        require(plan->failed[0] && outcome->result == -plan->error, "it gave %d: %s", outcome->result,
                outcome->message);
        require(strcasestr(outcome->message, plan->error == EIO ? "input/output error" : "no space"),
                "the cause is not in: %s", outcome->message);
        tally->n_errors++;
}

/* Returns false once the scenario has fewer than `n` calls. */
static bool fail_at(struct trial *trial, unsigned n, int error, bool lasting, bool rebuild)
{
        *plan = (struct faults){ .least = CALL_WRITES,
                                 .only = trial->scenario->call,
                                 .error = error,
                                 .first = n,
                                 .lasting = lasting };

        trial_prepare(trial);
        trial_start(trial, arm_faults, n);
        require(!trial_wait(trial), "the victim was killed");
        (void) snprintf(strchr(trial_name, '\0'), 64, " (%s), %s %s%s", plan->failed, strerrorname_np(error),
                        lasting ? "from then on" : "once", rebuild ? ", rebuilt" : "");

        require_honest(trial);
        if (rebuild)
                trial_rebuild(trial);
        else if (!trial->scenario->damaged) {
                /* A failed flush also loses what nobody waited for: a second copy, or a mount's tombstone. */
                world_open(&trial->world);
                find_only(trial->world.store, LAMINA_CHECK_REPAIR,
                          strchr(trial->scenario->before, '@') ? "@(one copy *|*that the segment lacks)"
                                                               : "one copy *");
        }
        trial_finish(trial, trial_acknowledged(trial), false);

        tally->n_trials += plan->failed[0] != '\0';
        return plan->failed[0];
}

static void fail_everywhere(struct trial *trial)
{
        /* The table grows by many writes that are all alike. */
        unsigned stride = trial->scenario->call && !is_long_run() ? 47 : 1;
        bool more = true;

        /* These are thousands of calls that other scenarios have too. */
        if (trial->scenario->point && !trial->scenario->call)
                return;

        plan = shared_memory(sizeof(*plan));
        trial_use_memory(trial);

        /* Only a rebuild shows a false success, so the short run has it wherever a call may recover. */
        for (unsigned n = 1; more; n += stride) {
                more = fail_at(trial, n, n % 2 ? EIO : ENOSPC, false, true);
                require(more || n > 1, "it makes no such call");
                fail_at(trial, n, n % 2 ? ENOSPC : EIO, true, false);
                if (is_long_run()) {
                        fail_at(trial, n, n % 2 ? ENOSPC : EIO, false, false);
                        fail_at(trial, n, n % 2 ? EIO : ENOSPC, true, true);
                }
        }
}

static void test_each_call(void **state)
{
        (void) state;
        assert_int_equal(trials_run(2, fail_everywhere), 0);
        print_message("%u faults, of which %u made the call fail\n", tally->n_trials, tally->n_errors);
        assert_true(tally->n_errors > 0);
}

int main(void)
{
        const struct CMUnitTest tests[] = { cmocka_unit_test(test_each_call) };

        tally = shared_memory(sizeof(*tally));
        return cmocka_run_group_tests(tests, NULL, NULL);
}
