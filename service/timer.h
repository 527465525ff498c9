/* SPDX-License-Identifier: Apache-2.0 */
/* Clocks, and one-shot timers on the event loop. */
#pragma once

#include <systemd/sd-event.h>
#include <time.h>

#define USEC_PER_MSEC UINT64_C(1000)
#define USEC_PER_SEC UINT64_C(1000000)

static inline uint64_t timespec_usec(struct timespec time)
{
        return (uint64_t) time.tv_sec * USEC_PER_SEC + (uint64_t) time.tv_nsec / 1000;
}

static inline struct timespec usec_timespec(uint64_t usec)
{
        return (struct timespec){ .tv_sec = (time_t) (usec / USEC_PER_SEC),
                                  .tv_nsec = (long) (usec % USEC_PER_SEC * 1000) };
}

static inline uint64_t now_usec(clockid_t clock)
{
        struct timespec now;

        clock_gettime(clock, &now);
        return timespec_usec(now);
}

/* Makes a timer that is not running yet. */
static inline int timer_new(sd_event *event, sd_event_time_handler_t handler, void *userdata,
                            sd_event_source **ret)
{
        return sd_event_add_time(event, ret, CLOCK_MONOTONIC, UINT64_MAX, USEC_PER_MSEC, handler, userdata);
}

/* Fires once, `usec` from now, whether or not it was running. UINT64_MAX is never. */
static inline void timer_start(sd_event_source *timer, uint64_t usec)
{
        if (sd_event_source_set_time_relative(timer, usec) < 0)
                (void) sd_event_source_set_time(timer, UINT64_MAX);
        (void) sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}
