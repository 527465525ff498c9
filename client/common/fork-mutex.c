/* SPDX-License-Identifier: Apache-2.0 */
#include "common/fork-mutex.h"

pthread_mutex_t fork_mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
        pthread_mutex_lock(&fork_mutex);
}

static void unlock(void)
{
        pthread_mutex_unlock(&fork_mutex);
}

/* The first handler to be registered is the last to run, and this mutex is taken under others. */
__attribute__((constructor(101))) static void guard_fork(void)
{
        (void) pthread_atfork(lock, unlock, unlock);
}
