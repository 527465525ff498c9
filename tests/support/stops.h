/* SPDX-License-Identifier: Apache-2.0 */
/* Children that stop at a chosen moment, so that others can act meanwhile. */
#pragma once

#include <stdbool.h>

#include "support/scratch.h"
#include "support/workers.h"

/* Skips the test in a build without crash points. */
void needs_crash_points(void);

/* For a child: stop, or die, on reaching a crash point. See shm/crash.h. */
void stop_at_point(const char *point);
void die_at_point(const char *point);

/* Returns once the child has stopped. */
pid_t child_start_stopped(worker_fn function, struct scratch *scratch);

/* Continues a stopped child, which must then succeed. */
void child_finish(pid_t pid);

/* Returns true once `locks` shows the child waiting, or false once it has ended. It is not reaped. */
bool child_await_waiting(lamina_store *store, pid_t pid);

/* As scratch_open(), for a client whose waits end after `timeout_usec`. */
lamina_store *scratch_open_impatient(const struct scratch *scratch, uint64_t timeout_usec);
