/* SPDX-License-Identifier: Apache-2.0 */
/* The library's own threads. */
#pragma once

#include <pthread.h>

/* Starts a joinable thread with all signals blocked, so that it never takes one meant for the program. */
int thread_start(pthread_t *ret, void *(*function)(void *), void *argument);
