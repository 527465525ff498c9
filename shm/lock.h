/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The robust mutexes of slots and stripes. Private to shm/.
 *
 * They are held for a few stores at a time, and never two at once. What they guard is valid after each store,
 * so the heir of a dead holder has nothing to mend before it goes on.
 */
#pragma once

#include "shm/layout.h"

void lock_init(struct lock *lock);

/* Returns 1 if the last holder died with it. -ETIMEDOUT, or -EXDEV once our PID namespace has lost the store.
 */
int lock_acquire(struct segment *segment, struct lock *lock, uint64_t object, uint64_t limit_usec);

void lock_release(struct segment *segment, struct lock *lock);

/* The holder's thread id, or 0. Known even before the holder has recorded itself. */
uint32_t lock_thread(const struct lock *lock);
