/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The event ring. Writers never wait, and overwrite what is oldest. An entry carries a checksum that is
 * seeded with its position, so a reader can tell a whole one from one that is unfinished, torn or a lap old.
 */
#pragma once

#include <sys/types.h>

#include "shm/segment.h"

#define RING_ENTRY_MAX 1280

/* Writing does nothing unless this is true. */
bool ring_is_watched(const struct segment *segment);

void ring_write(struct segment *segment, const void *data, size_t size);

/* Where the next entry will be. */
uint64_t ring_head(const struct segment *segment);

/*
 * Returns the size of the entry at `*position`, and steps past it; 0 if there is none. -EAGAIN if it is
 * unfinished, which it stays if its writer died; -EOVERFLOW if it has been overwritten.
 */
ssize_t ring_read(const struct segment *segment, uint64_t *position, char buffer[static RING_ENTRY_MAX]);

/*
 * Returns a read-only descriptor of the segment. Writers fill the ring for as long as that, or a copy or a
 * mapping of it, exists. A `passive` reader cannot write the segment to say that it sleeps, so each entry
 * costs its writer a system call.
 */
int ring_subscribe(struct segment *segment, bool passive);

/* For a reader that may not open the segment's file again. Writers fill the ring from now on. */
void ring_subscribe_for_good(struct segment *segment);

/* For upkeep: asks the kernel which kinds of reader have all gone. */
void ring_forget_readers(struct segment *segment);

/* Sleeps while the head is at `position`, for at most `usec`, or until ring_wake(). */
void ring_sleep(struct segment *segment, uint64_t position, uint64_t usec);

/* Wakes all sleepers, without a change to the segment. */
void ring_wake(const struct segment *segment);
