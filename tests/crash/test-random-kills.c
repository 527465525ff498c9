/* SPDX-License-Identifier: Apache-2.0 */
/* SIGKILL at random instructions of the mixed workload. */
#include <inttypes.h>
#include <stdio.h>

#include "rig/workload.h"
#include "support/workers.h"

#define KILLS_PER_ROUND 50

static void kill_at_random(void *userdata, unsigned n_kills)
{
        struct lamina_status status = { .struct_size = sizeof(status) };
        struct workload *workload = workload_new();
        uint64_t n_recoveries = 0;
        struct world world;

        (void) userdata;
        world_init(&world);
        workload_prepare(&world);

        for (unsigned round = 1; round <= n_kills / KILLS_PER_ROUND; round++) {
                (void) snprintf(trial_name, sizeof(trial_name), "round %u", round);
                workload_run(workload, &world, KILLS_PER_ROUND);
                workload_verify(workload, &world, false);

                /* The disk alone must say the same. */
                if (round % 5 == 0) {
                        require_ok(lamina_store_status(world.store, &status));
                        n_recoveries += status.recoveries;
                        world_rebuild(&world);
                        workload_verify(workload, &world, false);
                }
        }

        require(n_recoveries > 0, "no kill interrupted anything");
        print_message("%u kills, %u acknowledged changes, %" PRIu64 " half-done ones taken over\n", n_kills,
                      workload_acknowledged(workload), n_recoveries);

        /* One more round, whose leftovers no rebuild has wiped from the segment. */
        workload_run(workload, &world, KILLS_PER_ROUND);
        workload_verify(workload, &world, false);
        require_nothing_leaked(&world);
}

static void test_random_kills(void **state)
{
        (void) state;
        child_join(child_start(kill_at_random, NULL, is_long_run() ? 10000 : 1000));
}

int main(void)
{
        const struct CMUnitTest tests[] = { cmocka_unit_test(test_random_kills) };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
