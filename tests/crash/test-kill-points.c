/* SPDX-License-Identifier: Apache-2.0 */
/* Kills a client at each crash point of each scenario, and before each call that changes a file. */
#include <ftw.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig/trial.h"
#include "support/workers.h"

/* Who finds the leftovers. */
enum sequel {
        SEQUEL_SWEEP,    /* a client that looks for them */
        SEQUEL_RETRY,    /* one that runs into them, as it tries the same */
        SEQUEL_REBUILD,  /* one that has only the disk */
        SEQUEL_MASSACRE, /* a line of heirs, each killed one step later than the last */
        N_SEQUELS,
};

static struct {
        atomic_uint n_trials, n_heirs, n_calls;
        atomic_size_t used;
        char points[1 << 20]; /* where victims have died, each name in quotes */
} * tally;

static void note_point(const char *point)
{
        char quoted[80];
        size_t length = snprintf(quoted, sizeof(quoted), "\"%s\"", point);

        if (!memmem(tally->points, tally->used, quoted, length))
                memcpy(tally->points + atomic_fetch_add(&tally->used, length), quoted, length);
}

static void inherit(void *userdata, unsigned n)
{
        struct world *world = userdata;
        char value[32];

        (void) snprintf(value, sizeof(value), "*:%u", n);
        setenv("LAMINA_CRASH_AT", value, 1);
        world_open(world);
        require_ok(lamina_store_reap(world->store));
        world_close(world);
}

static void kill_heirs(struct world *world)
{
        int status = SIGKILL;

        world_close(world);
        for (unsigned n = 1; status == SIGKILL; n++, tally->n_heirs++)
                require_system(waitpid(child_start(inherit, world, n), &status, 0));
        require(status == 0, "an heir ended with status 0x%x", status);
}

/* Returns false once the scenario has fewer than `n` steps. */
static bool kill_at(struct trial *trial, arm_fn arm, unsigned n, enum sequel sequel)
{
        static const char *const names[] = { "swept", "retried", "rebuilt", "heirs killed" };
        bool killed, done;

        trial_prepare(trial);
        trial_start(trial, arm, n);
        killed = trial_wait(trial);
        done = trial_acknowledged(trial);
        require(killed || done, "%s", trial->outcome->message);
        (void) snprintf(strchr(trial_name, '\0'), 32, ", %s", names[sequel]);

        if (sequel == SEQUEL_RETRY && !done) {
                trial_repeat(trial);
                done = true;
        } else if (sequel == SEQUEL_REBUILD)
                trial_rebuild(trial);
        else if (sequel == SEQUEL_MASSACRE)
                kill_heirs(&trial->world);
        trial_finish(trial, done, false);

        if (killed) {
                note_point(trial->point);
                tally->n_trials++;
        }
        return killed;
}

/* A line of heirs takes as long as several other trials, so the short run has a third of its share. */
static enum sequel sequel_for(unsigned n)
{
        enum sequel sequel = n % N_SEQUELS;

        return sequel == SEQUEL_MASSACRE && n / N_SEQUELS % 3 != 0 ? SEQUEL_SWEEP : sequel;
}

/* Returns the number of steps at which it has killed. */
static unsigned kill_at_each(struct trial *trial, arm_fn arm, unsigned stride)
{
        for (unsigned i = 0;; i++) {
                unsigned n = 1 + i * stride;
                bool killed = false;

                for (enum sequel sequel = 0; sequel < N_SEQUELS; sequel++)
                        if (is_long_run() || sequel == sequel_for(n))
                                killed = kill_at(trial, arm, n, sequel) || killed;
                if (!killed)
                        return i;
        }
}

static void kill_everywhere(struct trial *trial)
{
        trial_use_memory(trial);
        require(kill_at_each(trial, arm_kill, 1) > 0, "it has no crash point");
        if (!trial->scenario->point)
                tally->n_calls += kill_at_each(trial, arm_kill_at_call, is_long_run() ? 1 : 3);
}

static void test_each_step(void **state)
{
        (void) state;
        assert_int_equal(trials_run(2, kill_everywhere), 0);
        print_message("%u kills in %zu scenarios, and %u heirs\n", tally->n_trials, n_scenarios,
                      tally->n_heirs);
        assert_true(tally->n_calls > 0 || getenv("LAMINA_TEST_SCENARIO"));
}

static FILE *collected;

static int collect_file(const char *path, const struct stat *st, int type, struct FTW *place)
{
        const char *suffix = strrchr(path, '.') ?: "";
        char *text = NULL;
        size_t size = 0;
        FILE *file;

        (void) st, (void) place;
        if (type != FTW_F || (strcmp(suffix, ".c") != 0 && strcmp(suffix, ".py") != 0) ||
            strstr(path, "/tests/crash/"))
                return 0;

        file = fopen(path, "re");
        assert_non_null(file);
        if (getdelim(&text, &size, '\0', file) > 0 &&
            (strstr(text, "CRASH_POINT(") || strstr(text, "LAMINA_CRASH_AT")))
                (void) fputs(text, collected);
        free(text);
        return fclose(file);
}

/* The text of the files in some folders of the source that have crash points, or kill at them. */
static char *collect(const char *const *folders)
{
        char *text, path[4096];
        size_t size;

        collected = open_memstream(&text, &size);
        for (; *folders; folders++) {
                (void) snprintf(path, sizeof(path), "%s/%s", getenv("LAMINA_TEST_SOURCE"), *folders);
                assert_int_equal(nftw(path, collect_file, 16, FTW_PHYS), 0);
        }
        assert_int_equal(fclose(collected), 0);
        return text;
}

/* A point that takes a registry, a bus or quotas to reach is left to a test that has them, and names it. */
static void test_every_point_was_tried(void **state)
{
        static const char macro[] = "CRASH_POINT(";
        unsigned n_points = 0, n_missed = 0;
        char *product, *tests;

        (void) state;
        if (getenv("LAMINA_TEST_SCENARIO"))
                skip();

        product = collect((const char *[]){ "shm", "client", "service", "tools", NULL });
        tests = collect((const char *[]){ "tests", NULL });

        for (const char *at = product; (at = strstr(at, macro)); n_points++) {
                int length;

                at += strlen(macro);
                length = (int) strcspn(at, ")");
                if (!memmem(tally->points, tally->used, at, length) &&
                    !memmem(tests, strlen(tests), at, length)) {
                        print_error("no scenario reaches %.*s\n", length, at);
                        n_missed++;
                }
        }

        free(product);
        free(tests);
        print_message("%u crash points\n", n_points);
        assert_true(n_points > 0);
        assert_int_equal(n_missed, 0);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_each_step),
                cmocka_unit_test(test_every_point_was_tried),
        };

        tally = shared_memory(sizeof(*tally));
        return cmocka_run_group_tests(tests, NULL, NULL);
}
