/* SPDX-License-Identifier: Apache-2.0 */
#include "rig/trial.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/workers.h"

void trial_init(struct trial *trial, const char *scenario)
{
        *trial = (struct trial){
                .scenario = scenarios,
                .outcome = shared_memory(sizeof(struct outcome)),
                .log_fd = memfd_create("points", MFD_CLOEXEC),
        };

        while (strcmp(trial->scenario->name, scenario) != 0)
                require(++trial->scenario < scenarios + n_scenarios, "there is no scenario %s", scenario);
        world_init(&trial->world);
}

static void run_scenario(void *userdata, unsigned index)
{
        void (**function)(struct trial *) = userdata;
        struct trial trial;

        trial_init(&trial, scenarios[index].name);
        (*function)(&trial);
}

unsigned trials_run(unsigned n_workers, void (*function)(struct trial *trial))
{
        const char *only = getenv("LAMINA_TEST_SCENARIO");
        unsigned n_running = 0, n_failed = 0;

        for (unsigned next = 0; next < n_scenarios || n_running > 0;) {
                int status = 0;

                if (next == n_scenarios || n_running == n_workers) {
                        assert_true(wait(&status) > 0);
                        n_failed += status != 0;
                        n_running--;
                        continue;
                }

                if (!only || strcmp(only, scenarios[next].name) == 0) {
                        child_start(run_scenario, &function, next);
                        n_running++;
                }
                next++;
        }
        return n_failed;
}

void trial_use_memory(struct trial *trial)
{
        require_system(mount("tmpfs", trial->world.disk, "tmpfs", 0, "size=16m"));
}

void trial_prepare(struct trial *trial)
{
        const struct scenario *scenario = trial->scenario;

        (void) snprintf(trial_name, sizeof(trial_name), "%s", scenario->name);
        if (scenario->is_first)
                return;

        world_open(&trial->world);
        require_ok(
                import_named(trial->world.store, "base", 0, (struct lamina_import_options){ .tag = "base" }));
        if (scenario->prepare)
                scenario->prepare(&trial->world);

        require_ok(lamina_store_drain(trial->world.store));
        if (scenario->opens)
                world_close(&trial->world);
}

static void arm_point(const struct trial *trial, const char *variable, unsigned n)
{
        char value[64];

        (void) snprintf(value, sizeof(value), "%s:%u", trial->scenario->point ?: "*", n);
        setenv(variable, value, 1);

        (void) snprintf(value, sizeof(value), "/proc/self/fd/%d", trial->log_fd);
        if (!trial->scenario->point)
                setenv("LAMINA_CRASH_LOG", value, 1);
}

void arm_kill(const struct trial *trial, unsigned n)
{
        arm_point(trial, "LAMINA_CRASH_AT", n);
}

void arm_stop(const struct trial *trial, unsigned n)
{
        arm_point(trial, "LAMINA_STOP_AT", n);
}

void arm_kill_at_call(const struct trial *trial, unsigned n)
{
        faults = &trial->outcome->faults;
        *faults = (struct faults){ .first = n, .deadly = true };
}

void arm_kill_at_flush(const struct trial *trial, unsigned n)
{
        arm_kill_at_call(trial, n);
        faults->least = CALL_FLUSHES;
}

void trial_start(struct trial *trial, arm_fn arm, unsigned n)
{
        struct outcome *outcome = trial->outcome;
        struct world *world = &trial->world;

        *outcome = (struct outcome){ 0 };
        require_system(ftruncate(trial->log_fd, 0));
        (void) snprintf(trial_name, sizeof(trial_name), "%s, step %u", trial->scenario->name, n);

        require_system(trial->victim = fork());
        if (trial->victim > 0)
                return;

        world_close(world);
        world->timeout_usec = 0;
        if (!trial->scenario->opens) {
                world_open(world);
                require_ok(lamina_store_drain(world->store));
        }

        arm(trial, n);
        outcome->result = world_try_open(world) ?: trial->scenario->act(world->store);
        (void) snprintf(outcome->message, sizeof(outcome->message), "%s", lamina_last_error());
        outcome->returned = true;

        world_close(world);
        _exit(0);
}

static void read_last_point(struct trial *trial)
{
        off_t size = lseek(trial->log_fd, 0, SEEK_END), start = size > 63 ? size - 63 : 0;
        char tail[64] = "";
        const char *line;

        require_system(pread(trial->log_fd, tail, size > 0 ? size - start - 1 : 0, start));
        line = strrchr(tail, '\n');
        (void) snprintf(trial->point, sizeof(trial->point), "%s",
                        trial->scenario->point ?: (line ? line + 1 : tail));
}

bool trial_wait(struct trial *trial)
{
        size_t used = strlen(trial_name);
        int status = 0;

        require_system(waitpid(trial->victim, &status, WUNTRACED));
        if (status == 0)
                return false;

        require(status == SIGKILL || WIFSTOPPED(status), "the victim ended with status 0x%x", status);
        if (trial->outcome->faults.deadly)
                (void) snprintf(trial->point, sizeof(trial->point), "before %s",
                                trial->outcome->faults.failed);
        else
                read_last_point(trial);
        (void) snprintf(trial_name + used, sizeof(trial_name) - used, " (%s)", trial->point);
        return true;
}

void trial_repeat(struct trial *trial)
{
        int r;

        world_open(&trial->world);
        r = trial->scenario->act(trial->world.store);
        require(r >= 0 || r == trial->scenario->repeated, "doing it again: %s", lamina_last_error());
}

/* Only the segment knew that a mount or an unmount was half done, so its count may be left for a repair. */
void trial_rebuild(struct trial *trial)
{
        world_rebuild(&trial->world);
        if (!trial->scenario->damaged)
                find_only(trial->world.store, LAMINA_CHECK_REPAIR, "*the kernel has none*");
}

/* Words with a tilde sort last, so a reboot cuts a state short. */
static bool is_state(const char *found, const char *state, bool rebooted)
{
        size_t length;

        if (!state)
                return false;

        length = strcspn(state, rebooted ? "~" : "");
        length -= length > 0 && state[length - 1] == ' ';
        return strlen(found) == length && strncmp(found, state, length) == 0;
}

bool trial_judge(struct trial *trial, bool done, bool rebooted)
{
        const struct scenario *scenario = trial->scenario;
        struct lamina_info base = { .struct_size = sizeof(base) };
        char found[STATE_SIZE];
        bool allowed;

        world_open(&trial->world);
        require_settled(trial->world.store);
        if (!scenario->is_first)
                require_ok(lamina_stat(trial->world.store, "base", &base));

        if (done || !scenario->damaged)
                require_sound(trial->world.store);

        describe_store(trial->world.store, found);
        if (is_state(found, scenario->after, rebooted))
                return true;
        require(!done, "it was acknowledged, but the store has \"%s\", not \"%s\"", found, scenario->after);

        allowed = is_state(found, scenario->before, rebooted);
        for (size_t i = 0; i < ELEMENTSOF(scenario->between); i++)
                allowed = allowed || is_state(found, scenario->between[i], rebooted);
        require(allowed, "the store has \"%s\", neither \"%s\" nor \"%s\"", found, scenario->before,
                scenario->after);
        return false;
}

void trial_finish(struct trial *trial, bool done, bool rebooted)
{
        bool complete = trial_judge(trial, done, rebooted) && (done || !trial->scenario->damaged);

        if (!complete && !trial->scenario->opens) {
                trial_repeat(trial);
                trial_judge(trial, true, false);
        }

        require_nothing_leaked(&trial->world);
        world_destroy(&trial->world);
}

pid_t stop_during(struct world *world, int (*act)(lamina_store *store), const char *point)
{
        int status = 0;
        pid_t pid;

        require_system(pid = fork());
        if (pid == 0) {
                world_close(world);
                world_open(world);
                setenv("LAMINA_STOP_AT", point, 1);
                _exit(act(world->store) < 0);
        }

        require(waitpid(pid, &status, WUNTRACED) == pid && WIFSTOPPED(status), "a client did not reach %s",
                point);
        return pid;
}

void assert_complains(worker_fn function, const void *argument, const char *expected)
{
        int log_fd = memfd_create("complaint", MFD_CLOEXEC), status = 0;
        char complaint[1024] = "";

        assert_true(waitpid(child_start(function, (void *) argument, log_fd), &status, 0) > 0);
        assert_true(pread(log_fd, complaint, sizeof(complaint) - 1, 0) > 0);
        print_message("as it should: %s", complaint);
        assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 1);
        assert_non_null(strstr(complaint, expected));
        close(log_fd);
}
