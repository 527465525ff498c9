/* SPDX-License-Identifier: Apache-2.0 */
/* The library's own threads. */
#pragma once

#include <pthread.h>

#include "common/cleanup.h"

/* Starts a joinable thread with all signals blocked, so that it never takes one meant for the program. */
int thread_start(pthread_t *ret, void *(*function)(void *), void *argument);

static inline int cancel_disable(void)
{
        int state;

        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
        return state;
}

static inline void cancel_restore(const int *state)
{
        pthread_setcancelstate(*state, NULL);
}

/* A thread cancelled inside a call would keep its reservations for as long as its process lives. */
#define NO_CANCEL() _cleanup_(cancel_restore) _unused_ int cancel_state_ = cancel_disable()
