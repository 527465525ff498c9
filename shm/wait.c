/* SPDX-License-Identifier: Apache-2.0 */
#include "shm/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shm/client.h"
#include "shm/layout.h"

/* How far a precise reading can be ahead of a coarse one that is taken after it, and then some. */
#define CLOCK_SKEW_MSEC 50

static _Atomic uint64_t namespace_offset_usec;
static _Thread_local uint64_t last_timeout;
static _Thread_local bool in_upkeep;
static _Thread_local uint64_t budget_usec = WAIT_NO_BUDGET;

uint64_t clock_usec(clockid_t clock)
{
        struct timespec now;

        clock_gettime(clock, &now);
        return (uint64_t) now.tv_sec * USEC_PER_SEC + (uint64_t) now.tv_nsec / 1000;
}

/* The file begins with "monotonic SECONDS NANOSECONDS". A kernel without time namespaces lacks it. */
void clock_calibrate(void)
{
        static _Atomic pid_t calibrated;
        pid_t pid = getpid();
        char text[128] = "", *at;
        int fd;

        fd = calibrated == pid ? -EBADF : open("/proc/self/timens_offsets", O_RDONLY | O_CLOEXEC);
        if (fd < 0)
                return;

        if (read(fd, text, sizeof(text) - 1) > 0) {
                uint64_t seconds = strtoll(text + strcspn(text, " "), &at, 10);

                relaxed_store(&namespace_offset_usec, seconds * USEC_PER_SEC + strtoull(at, NULL, 10) / 1000);
        }
        close(fd);
        calibrated = pid;
}

uint64_t clock_host_usec(void)
{
        return clock_usec(CLOCK_MONOTONIC) - relaxed_load(&namespace_offset_usec);
}

static uint32_t host_msec(uint64_t usec)
{
        return (uint32_t) ((usec - relaxed_load(&namespace_offset_usec)) / USEC_PER_MSEC);
}

uint32_t clock_msec(void)
{
        return host_msec(clock_usec(CLOCK_MONOTONIC_COARSE));
}

uint32_t clock_age_msec(uint32_t since_msec)
{
        uint32_t age = clock_msec() - since_msec;

        return age > UINT32_MAX - CLOCK_SKEW_MSEC ? 0 : age;
}

bool futex_sleep_in(const void *address, uint32_t value, uint32_t groups, uint64_t usec)
{
        struct timespec limit =
                timespec_of(clock_usec(CLOCK_MONOTONIC) + MIN(usec, INT32_MAX * USEC_PER_MSEC));

        return syscall(SYS_futex, address, FUTEX_WAIT_BITSET, value, &limit, NULL, groups) < 0 &&
               errno == ETIMEDOUT;
}

void futex_wake_in(const void *address, uint32_t groups, int n)
{
        (void) syscall(SYS_futex, address, FUTEX_WAKE_BITSET, n, NULL, NULL, groups);
}

bool futex_sleep(const void *address, uint32_t value, uint64_t usec)
{
        return futex_sleep_in(address, value, FUTEX_BITSET_MATCH_ANY, usec);
}

void futex_wake(const void *address)
{
        futex_wake_in(address, FUTEX_BITSET_MATCH_ANY, INT_MAX);
}

struct waiter waiter_begin(struct segment *segment, uint64_t object)
{
        uint64_t now = clock_usec(CLOCK_MONOTONIC);

        return (struct waiter){ segment, object, now, now, -1 };
}

/* With the table full, the wait is only not listed. */
static void announce(struct waiter *waiter)
{
        for (int i = 0; i < N_WAITS; i++) {
                struct wait *wait = &waiter->segment->at->waits[i];
                uint32_t none = 0;

                if (relaxed_load(&wait->client) == 0 &&
                    atomic_compare_exchange_strong(&wait->client, &none, waiter->segment->client)) {
                        atomic_store(&wait->since_msec, host_msec(waiter->began_usec));
                        atomic_store(&wait->object, waiter->object);
                        waiter->entry = i;
                        return;
                }
        }
}

/* Sharing a flush is the design at work, and not contention. */
static bool is_contention(const struct waiter *waiter)
{
        return waiter->object != object_make(OBJECT_FLUSH, 0);
}

static uint64_t budget_left(const struct waiter *waiter, uint64_t now)
{
        if (budget_usec == WAIT_NO_BUDGET || !is_contention(waiter))
                return WAIT_NO_BUDGET;
        return budget_usec - MIN(budget_usec, now - waiter->began_usec);
}

uint64_t waiter_slice(const struct waiter *waiter)
{
        uint64_t left = budget_left(waiter, clock_usec(CLOCK_MONOTONIC));

        return MIN(left, WAIT_SLICE_USEC);
}

int waiter_check(struct waiter *waiter, bool progress, uint64_t limit_usec)
{
        uint64_t now = clock_usec(CLOCK_MONOTONIC);

        if (waiter->entry < 0 && now - waiter->began_usec >= WAIT_SLICE_USEC)
                announce(waiter);

        if (progress)
                waiter->progress_usec = now;
        if (in_upkeep && limit_usec > UPKEEP_LIMIT_USEC)
                limit_usec = UPKEEP_LIMIT_USEC;
        if (now - waiter->progress_usec < limit_usec && budget_left(waiter, now) > 0)
                return 0;

        last_timeout = waiter->object;
        return -ETIMEDOUT;
}

void waiter_end(struct waiter *waiter)
{
        if (waiter->entry >= 0) {
                struct wait *wait = &waiter->segment->at->waits[waiter->entry];

                atomic_store(&wait->object, 0);
                atomic_store(&wait->client, 0);
        }

        if (is_contention(waiter)) {
                uint64_t now = clock_usec(CLOCK_MONOTONIC);

                budget_usec = budget_left(waiter, now);
                client_count(waiter->segment, COUNTER_WAITS, 1);
                client_count(waiter->segment, COUNTER_WAIT_USEC, now - waiter->began_usec);
        }
}

bool waiter_set_upkeep(bool upkeep)
{
        bool before = in_upkeep;

        in_upkeep = upkeep;
        return before;
}

bool waiter_in_upkeep(void)
{
        return in_upkeep;
}

void waiter_set_budget(uint64_t usec)
{
        budget_usec = usec;
}

uint64_t waiter_last_timeout(void)
{
        return last_timeout;
}

void waiter_clear_timeout(void)
{
        last_timeout = 0;
}

void waiters_forget(struct segment *segment, client_id client)
{
        for (int i = 0; i < N_WAITS; i++) {
                uint32_t expected = client;

                if (relaxed_load(&segment->at->waits[i].client) == client)
                        atomic_compare_exchange_strong(&segment->at->waits[i].client, &expected, 0);
        }
}
