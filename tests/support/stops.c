/* SPDX-License-Identifier: Apache-2.0 */
#include "support/stops.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

void needs_crash_points(void)
{
        const char *present = getenv("LAMINA_TEST_CRASH_POINTS");

        if (!present || !*present)
                skip();
}

void stop_at_point(const char *point)
{
        assert_int_equal(setenv("LAMINA_STOP_AT", point, 1), 0);
}

void die_at_point(const char *point)
{
        assert_int_equal(setenv("LAMINA_CRASH_AT", point, 1), 0);
}

pid_t child_start_stopped(worker_fn function, struct scratch *scratch)
{
        pid_t pid = child_start(function, scratch, 0);

        child_await_stop(pid);
        return pid;
}

void child_finish(pid_t pid)
{
        assert_int_equal(kill(pid, SIGCONT), 0);
        child_join(pid);
}

bool child_await_waiting(lamina_store *store, pid_t pid)
{
        for (;; usleep(1000)) {
                struct lamina_lock_info lock = { .struct_size = sizeof(lock) };
                siginfo_t ended = { 0 };

                for (uint64_t cursor = 0; lamina_lock_next(store, &cursor, &lock) > 0;)
                        if ((lock.flags & LAMINA_LOCK_WAITING) && (pid_t) lock.pid == pid)
                                return true;

                assert_int_equal(waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT), 0);
                if (ended.si_pid == pid)
                        return false;
        }
}

lamina_store *scratch_open_impatient(const struct scratch *scratch, uint64_t timeout_usec)
{
        const struct lamina_store_options options = { .struct_size = sizeof(options),
                                                      .timeout_usec = timeout_usec };
        lamina_store *store;

        assert_ok(lamina_store_open(scratch->root, &options, &store));
        return store;
}
