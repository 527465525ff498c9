/* SPDX-License-Identifier: Apache-2.0 */
/* Clocks, sleeping on a shared word, and the record of who waits for what. */
#pragma once

#include <stdatomic.h>
#include <time.h>

#include "shm/segment.h"

#define USEC_PER_MSEC UINT64_C(1000)
#define USEC_PER_SEC UINT64_C(1000000)

/* Waits are made of slices, so that no lost wake-up and no death goes unnoticed for longer than this. */
#define WAIT_SLICE_USEC (20 * USEC_PER_MSEC)

/* Upkeep gives up early on a holder that is stopped, since a later sweep can do the work as well. */
#define UPKEEP_LIMIT_USEC (200 * USEC_PER_MSEC)

#define WAIT_NO_BUDGET UINT64_MAX

uint64_t clock_usec(clockid_t clock);

static inline struct timespec timespec_of(uint64_t usec)
{
        return (struct timespec){ (time_t) (usec / USEC_PER_SEC), (long) (usec % USEC_PER_SEC * 1000) };
}

/*
 * Times in the segment are of the host's monotonic clock, from which that of a time namespace differs by an
 * offset. Each process reads the offset when it first maps a segment.
 */
void clock_calibrate(void);
uint64_t clock_host_usec(void);

/* The same clock, cheap and coarse. It wraps after 49 days, so it is good only for differences. */
uint32_t clock_msec(void);

/*
 * The milliseconds since a clock_msec(). A time that is very old, or from another clock, gives any number,
 * but never one that stays small for long: whoever waits for an age waits at most a moment more than that
 * age.
 */
uint32_t clock_age_msec(uint32_t since_msec);

/* Sleeps while the 32 bits at `address` are `value`. Returns whether the time ran out. */
bool futex_sleep(const void *address, uint32_t value, uint64_t usec);
void futex_wake(const void *address);

/* The same for a sleeper in some of 32 groups, and for waking at most `n` of those in some groups. */
bool futex_sleep_in(const void *address, uint32_t value, uint32_t groups, uint64_t usec);
void futex_wake_in(const void *address, uint32_t groups, int n);

enum object_type {
        OBJECT_SLOT = 1,    /* a slot's mutex */
        OBJECT_STRIPE,      /* a stripe's mutex */
        OBJECT_RESERVATION, /* the ownership of a slot */
        OBJECT_FLUSH,
};

static inline uint64_t object_make(enum object_type type, uint32_t index)
{
        return (uint64_t) type << 32 | index;
}

static inline enum object_type object_type(uint64_t object)
{
        return object >> 32;
}

struct waiter {
        struct segment *segment;
        uint64_t object;
        uint64_t began_usec;
        uint64_t progress_usec;
        int entry; /* in the table of waits, once it has lasted a slice */
};

struct waiter waiter_begin(struct segment *segment, uint64_t object);

/* How long to sleep next: WAIT_SLICE_USEC, unless the budget ends sooner. */
uint64_t waiter_slice(const struct waiter *waiter);

/* Called after each slice. -ETIMEDOUT: `limit_usec` have passed without progress, or the budget is spent. */
int waiter_check(struct waiter *waiter, bool progress, uint64_t limit_usec);

void waiter_end(struct waiter *waiter);

/* Holds all of this thread's waits to UPKEEP_LIMIT_USEC, or not. Returns the previous setting. */
bool waiter_set_upkeep(bool upkeep);
bool waiter_in_upkeep(void);

/* Limits the sum of this thread's waits for owners and mutexes from now on, whatever progress those make. */
void waiter_set_budget(uint64_t usec);

/* The object for which this thread last waited in vain, or 0 if there was none since it was cleared. */
uint64_t waiter_last_timeout(void);
void waiter_clear_timeout(void);

void waiters_forget(struct segment *segment, client_id client);
