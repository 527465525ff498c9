/* SPDX-License-Identifier: Apache-2.0 */
/* Cuts the power during and just after each scenario, and under the mixed workload. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "rig/disk.h"
#include "rig/faults.h"
#include "rig/trial.h"
#include "rig/workload.h"
#include "support/workers.h"

static const char *filesystem;
static atomic_uint *n_cuts;

static void cut(struct world *world, struct disk *disk, unsigned variant)
{
        disk_cut_world(disk, world, variant);
        ++*n_cuts;
}

/* Returns false once the scenario has fewer than `n` steps. */
static bool cut_at(struct trial *trial, struct disk *disk, arm_fn arm, unsigned n, unsigned variant)
{
        bool killed;

        trial_prepare(trial);
        world_close(&trial->world);
        if (trial->scenario->unflushed)
                run_program("sync", "--file-system", disk->target);

        trial_start(trial, arm, n);
        killed = trial_wait(trial);
        require(killed || trial_acknowledged(trial), "%s", trial->outcome->message);
        (void) snprintf(strchr(trial_name, '\0'), 32, ", %s, cut %u", disk->type, variant);

        cut(&trial->world, disk, variant);
        trial_finish(trial, trial_acknowledged(trial), true);
        return killed;
}

/* What a cut leaves changes only with a flush, or when the kernel writes back by itself. */
static void cut_everywhere(struct trial *trial)
{
        arm_fn arm = trial->scenario->point ? arm_kill : is_long_run() ? arm_kill_at_call : arm_kill_at_flush;
        struct disk disk;

        /* These make only volatile layers. */
        if (strncmp(trial->scenario->name, "grow-", 5) == 0)
                return;

        disk_init(&disk, filesystem, trial->world.disk);
        for (unsigned n = 1; cut_at(trial, &disk, arm, n, 2 * n + 1); n++)
                if (is_long_run())
                        cut_at(trial, &disk, arm, n, 2 * n);
        cut_at(trial, &disk, arm_kill, UINT32_MAX, 0);
}

static void test_scenarios(void **state)
{
        filesystem = *state;
        *n_cuts = 0;
        assert_int_equal(trials_run(3, cut_everywhere), 0);
        print_message("%u cuts on %s\n", *n_cuts, filesystem);
}

static void cut_under_load(void *userdata, unsigned n_rounds)
{
        struct workload *workload = workload_new();
        struct world world;
        struct disk disk;

        world_init(&world);
        disk_init(&disk, userdata, world.disk);
        workload_prepare(&world);

        for (unsigned round = 0; round < n_rounds; round++) {
                (void) snprintf(trial_name, sizeof(trial_name), "%s, round %u", disk.type, round);
                workload_run(workload, &world, 2 * N_WORKERS);
                cut(&world, &disk, round);
                workload_verify(workload, &world, true);
        }

        world_open(&world);
        require_nothing_leaked(&world);
        print_message("%u cuts on %s, after %u acknowledged changes\n", n_rounds, disk.type,
                      workload_acknowledged(workload));
}

static void test_workload(void **state)
{
        child_join(child_start(cut_under_load, *state, is_long_run() ? 100 : 8));
}

static struct faults sabotage;

static void arm_sabotage(const struct trial *trial, unsigned n)
{
        (void) trial, (void) n;
        faults = &sabotage;
}

static void cut_sabotaged(void *userdata, unsigned log_fd)
{
        struct trial trial;
        struct disk disk;

        trial_init(&trial, userdata);
        disk_init(&disk, filesystem, trial.world.disk);
        require_system(dup2((int) log_fd, STDERR_FILENO));
        cut_at(&trial, &disk, arm_sabotage, 0, 0);
}

static void assert_caught(const char *scenario, struct faults skipped)
{
        sabotage = (struct faults){ 0 };
        child_join(child_start(cut_sabotaged, (void *) scenario, STDERR_FILENO));

        sabotage = skipped;
        assert_complains(cut_sabotaged, scenario, ", cut 0: ");
}

static void test_fails_without_flushes(void **state)
{
        filesystem = *state;
        assert_caught("create", (struct faults){ .skip_table_flushes = true });
        assert_caught("import", (struct faults){ .skip_tree_flushes = true });
}

static void cut_another(void *userdata, unsigned log_fd)
{
        struct disk ours, other;
        struct world world;

        (void) userdata;
        world_init(&world);
        disk_init(&ours, "ext4", world.disk);
        disk_init(&other, "ext4", world.disk);
        require_system(dup2((int) log_fd, STDERR_FILENO));
        disk_cut(&ours);
}

/* Both disks are the test's own, so nothing else is at stake if the guard fails. */
static void test_refuses_to_cut_what_covers_its_disk(void **state)
{
        (void) state;
        assert_complains(cut_another, NULL, "is not on /dev/loop");
}

int main(void)
{
        static char ext4[] = "ext4", xfs[] = "xfs";
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_refuses_to_cut_what_covers_its_disk),
                cmocka_unit_test_prestate(test_fails_without_flushes, ext4),
                cmocka_unit_test_prestate(test_fails_without_flushes, xfs),
                cmocka_unit_test_prestate(test_workload, ext4),
                cmocka_unit_test_prestate(test_workload, xfs),
                cmocka_unit_test_prestate(test_scenarios, ext4),
                cmocka_unit_test_prestate(test_scenarios, xfs),
        };

        n_cuts = shared_memory(sizeof(*n_cuts));
        return cmocka_run_group_tests(tests, NULL, NULL);
}
