/* SPDX-License-Identifier: Apache-2.0 */
#include "shm/lock.h"

#include <errno.h>
#include <linux/futex.h>

#include "shm/domain.h"
#include "shm/wait.h"

void lock_init(struct lock *lock)
{
        pthread_mutexattr_t attributes;

        pthread_mutexattr_init(&attributes);
        pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
        pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
        pthread_mutex_init(&lock->mutex, &attributes);
        pthread_mutexattr_destroy(&attributes);
}

static int lock_for_a_slice(pthread_mutex_t *mutex, uint64_t usec)
{
        struct timespec deadline = timespec_of(clock_usec(CLOCK_MONOTONIC) + usec);

#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
        /* ThreadSanitizer does not know pthread_mutex_clocklock(), and would miss the lock being taken. */
        (void) deadline;
        nanosleep(&(struct timespec){ .tv_nsec = 50000 }, NULL);
        return pthread_mutex_trylock(mutex);
#endif
#endif
        return pthread_mutex_clocklock(mutex, CLOCK_MONOTONIC, &deadline);
}

/* In slices, because a waiter that is stopped just after its wake-up leaves the next one asleep. */
static int lock_slowly(struct segment *segment, struct lock *lock, uint64_t object, uint64_t limit_usec)
{
        struct waiter waiter = waiter_begin(segment, object);
        int r;

        do {
                uint32_t since = relaxed_load(&lock->since_msec);

                r = lock_for_a_slice(&lock->mutex, waiter_slice(&waiter));
                if (r != ETIMEDOUT && r != EBUSY)
                        break;
                r = -waiter_check(&waiter, since != relaxed_load(&lock->since_msec), limit_usec);
        } while (r == 0);

        waiter_end(&waiter);
        return r;
}

int lock_acquire(struct segment *segment, struct lock *lock, uint64_t object, uint64_t limit_usec)
{
        int r;

        r = domain_enter(segment);
        if (r < 0)
                return r;

        r = pthread_mutex_trylock(&lock->mutex);
        if (r == EBUSY)
                r = lock_slowly(segment, lock, object, limit_usec);
        if (r != 0 && r != EOWNERDEAD) {
                domain_leave(segment);
                return -r;
        }

        if (r == EOWNERDEAD)
                pthread_mutex_consistent(&lock->mutex);

        relaxed_store(&lock->since_msec, clock_msec());
        relaxed_store(&lock->holder, segment->client);
        return r == EOWNERDEAD;
}

void lock_release(struct segment *segment, struct lock *lock)
{
        relaxed_store(&lock->holder, 0);
        pthread_mutex_unlock(&lock->mutex);
        domain_leave(segment);
}

uint32_t lock_thread(const struct lock *lock)
{
        /* The kernel defines this word, and glibc puts it first. */
#ifdef __GLIBC__
        return relaxed_load((const shared32 *) &lock->mutex) & FUTEX_TID_MASK;
#else
        return relaxed_load((const shared32 *) &lock->mutex + 1) & FUTEX_TID_MASK;
#endif
}
