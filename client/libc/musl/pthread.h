/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include_next <pthread.h>

/* musl waits by the wall clock, so a wait is longer or shorter if that is set meanwhile. */
static inline struct timespec on_the_wall_clock(clockid_t clock, const struct timespec *deadline)
{
        const long long second = 1000000000;
        struct timespec now, wall;
        long long nsec;

        clock_gettime(clock, &now);
        clock_gettime(CLOCK_REALTIME, &wall);
        nsec = (long long) wall.tv_nsec + deadline->tv_nsec - now.tv_nsec + second;
        return (struct timespec){ .tv_sec = wall.tv_sec + (deadline->tv_sec - now.tv_sec) + nsec / second - 1,
                                  .tv_nsec = nsec % second };
}

#define pthread_mutex_clocklock musl_mutex_clocklock
static inline int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock,
                                          const struct timespec *deadline)
{
        const struct timespec wall = on_the_wall_clock(clock, deadline);

        return pthread_mutex_timedlock(mutex, &wall);
}

#define pthread_cond_clockwait musl_cond_clockwait
static inline int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
                                         const struct timespec *deadline)
{
        const struct timespec wall = on_the_wall_clock(clock, deadline);

        return pthread_cond_timedwait(condition, mutex, &wall);
}
