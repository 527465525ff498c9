/* SPDX-License-Identifier: Apache-2.0 */
/* Running parts of a test in other processes or threads. A failed assertion there fails the test. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

typedef void (*worker_fn)(void *userdata, unsigned index);

/* The child exits with 0 when `function` returns, and runs no exit handlers. */
pid_t child_start(worker_fn function, void *userdata, unsigned index);

void child_join(pid_t pid);         /* it must succeed */
void child_await_stop(pid_t pid);   /* it must stop, as by raise(SIGSTOP) */
void child_await_killed(pid_t pid); /* it must die of SIGKILL */
void child_kill(pid_t pid);         /* kills and reaps it */

/* These start `n` workers at the same moment, and wait for all of them. */
void run_processes(unsigned n, worker_fn function, void *userdata);
void run_threads(unsigned n, worker_fn function, void *userdata);

/* Zeroed memory that children share, for as long as the program runs. */
void *shared_memory(size_t size);
