/* SPDX-License-Identifier: Apache-2.0 */
#include "shm/ring.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "shm/crash.h"
#include "shm/layout.h"
#include "shm/wait.h"

/* An entry is one word with 48 bits of checksum above 16 of size, and then its data. */
#define SIZE_BITS 16
#define WORD_SIZE sizeof(uint64_t)

static uint64_t seal(uint64_t position, const void *data, size_t size)
{
        return XXH3_64bits_withSeed(data, size, position) << SIZE_BITS | size;
}

static shared64 *word_at(const struct segment *segment, uint64_t position)
{
        return &segment->at->ring[position % RING_WORDS];
}

void ring_write(struct segment *segment, const void *data, size_t size)
{
        struct header *header = &segment->at->header;
        size_t n_words = howmany(size, WORD_SIZE);
        uint64_t position = atomic_fetch_add(&header->ring_head, 1 + n_words);

        CRASH_POINT("ring-reserved");

        /* A page fault on a read maps the pages around it too, and one on a write does not. */
        (void) atomic_load((volatile shared64 *) word_at(segment, position));
        for (size_t i = 0; i < n_words; i++) {
                uint64_t word = 0;

                memcpy(&word, (const char *) data + i * WORD_SIZE, MIN(WORD_SIZE, size - i * WORD_SIZE));
                relaxed_store(word_at(segment, position + 1 + i), word);
        }
        atomic_store(word_at(segment, position), seal(position, data, size));
        CRASH_POINT("ring-written");

        if (atomic_load(&header->watched)) {
                atomic_fetch_add(&header->ring_bell, 1);
                ring_wake(segment);
        }
}

uint64_t ring_head(const struct segment *segment)
{
        return atomic_load(&segment->at->header.ring_head);
}

ssize_t ring_read(const struct segment *segment, uint64_t *position, char buffer[static RING_ENTRY_MAX])
{
        uint64_t first;
        size_t size;

        if (ring_head(segment) == *position)
                return 0;

        first = atomic_load(word_at(segment, *position));
        size = MIN(first & ((1U << SIZE_BITS) - 1), RING_ENTRY_MAX);
        for (size_t done = 0; done < size; done += WORD_SIZE) {
                uint64_t word = relaxed_load(word_at(segment, *position + 1 + done / WORD_SIZE));

                memcpy(buffer + done, &word, WORD_SIZE);
        }

        if (size == 0 || first != seal(*position, buffer, size))
                return ring_head(segment) - *position > RING_WORDS ? -EOVERFLOW : -EAGAIN;

        *position += 1 + howmany(size, WORD_SIZE);
        return (ssize_t) size;
}

void ring_enable_bell(struct segment *segment)
{
        atomic_store(&segment->at->header.watched, true);
}

uint32_t ring_bell(const struct segment *segment)
{
        return atomic_load(&segment->at->header.ring_bell);
}

void ring_sleep(const struct segment *segment, uint32_t seen, uint64_t usec)
{
        futex_sleep(&segment->at->header.ring_bell, seen, usec);
}

void ring_wake(const struct segment *segment)
{
        futex_wake(&segment->at->header.ring_bell);
}
