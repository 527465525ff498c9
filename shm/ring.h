/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The event ring. Writers never wait, and overwrite what is oldest. An entry carries a checksum that is
 * seeded with its position, so a reader can tell a whole one from one that is unfinished, torn or a lap old.
 */
#pragma once

#include <sys/types.h>

#include "shm/segment.h"

#define RING_ENTRY_MAX 1280

void ring_write(struct segment *segment, const void *data, size_t size);

/* Where the next entry will be. */
uint64_t ring_head(const struct segment *segment);

/*
 * Returns the size of the entry at `*position`, and steps past it; 0 if there is none. -EAGAIN if it is
 * unfinished, which it stays if its writer died; -EOVERFLOW if it has been overwritten.
 */
ssize_t ring_read(const struct segment *segment, uint64_t *position, char buffer[static RING_ENTRY_MAX]);

/* Makes writers ring the bell from now on. A reader with a read-only mapping has this done for it. */
void ring_enable_bell(struct segment *segment);

uint32_t ring_bell(const struct segment *segment);

/* Sleeps while the bell's count is `seen`. */
void ring_sleep(const struct segment *segment, uint32_t seen, uint64_t usec);

/* Wakes all sleepers, without a change to the segment. */
void ring_wake(const struct segment *segment);
