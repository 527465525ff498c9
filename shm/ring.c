/* SPDX-License-Identifier: Apache-2.0 */
#include "shm/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "shm/crash.h"
#include "shm/layout.h"
#include "shm/wait.h"

/* An entry is one word with 48 bits of checksum above 16 of size, and then its data. */
#define SIZE_BITS 16
#define WORD_SIZE sizeof(uint64_t)

/*
 * `watched` has a bit for each kind of reader, below a number that each subscription changes. A subscription
 * is a read lock on the segment's file, at the byte whose number is that bit's value.
 *
 * The first release stores 1 there, and takes no lock. Nobody can tell when its reader has gone, so that bit
 * stays. Its writers ring the bell whenever the word is not 0.
 */
#define READER_UNLISTED 0x1U
#define READER_DIRECT 0x2U
#define READER_PASSIVE 0x4U
#define READER_BITS 3
#define READER_MASK ((1U << READER_BITS) - 1)

static uint64_t seal(uint64_t position, const void *data, size_t size)
{
        return XXH3_64bits_withSeed(data, size, position) << SIZE_BITS | size;
}

static shared64 *word_at(const struct segment *segment, uint64_t position)
{
        return &segment->at->ring[position % RING_WORDS];
}

bool ring_is_watched(const struct segment *segment)
{
        return atomic_load(&segment->at->header.watched) != 0;
}

/* The wake-up is noted after it is done, so that the next writer repeats it if this one dies. */
static void wake_sleepers(struct segment *segment)
{
        struct header *header = &segment->at->header;
        const uint32_t sleeps = atomic_load(&header->ring_sleeps);

        if (sleeps == atomic_load(&header->ring_woken) &&
            !(atomic_load(&header->watched) & (READER_UNLISTED | READER_PASSIVE)))
                return;

        atomic_fetch_add(&header->ring_bell, 1);
        ring_wake(segment);
        atomic_store(&header->ring_woken, sleeps);
}

void ring_write(struct segment *segment, const void *data, size_t size)
{
        size_t n_words = howmany(size, WORD_SIZE);
        uint64_t position;

        /* A reader that subscribes later begins at the head, and so would not see this entry either. */
        if (!ring_is_watched(segment))
                return;

        position = atomic_fetch_add(&segment->at->header.ring_head, 1 + n_words);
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

        wake_sleepers(segment);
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

static struct flock subscription_of(uint32_t reader, short type)
{
        return (struct flock){ .l_type = type, .l_start = reader, .l_len = 1 };
}

/* The lock comes first, so that ring_forget_readers() either finds it or finds the word changed. */
int ring_subscribe(struct segment *segment, bool passive)
{
        const uint32_t reader = passive ? READER_PASSIVE : READER_DIRECT;
        struct flock lock = subscription_of(reader, F_RDLCK);
        struct header *header = &segment->at->header;
        uint32_t number, seen;
        char path[32];
        int fd;

        (void) snprintf(path, sizeof(path), "/proc/self/fd/%d", segment->fd);
        fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
                return -errno;
        if (fcntl(fd, F_OFD_SETLK, &lock) < 0) {
                const int r = -errno;

                close(fd);
                return r;
        }

        number = atomic_fetch_add(&header->ring_bell, 1) << READER_BITS;
        seen = atomic_load(&header->watched);
        while (!atomic_compare_exchange_weak(&header->watched, &seen, number | (seen & READER_MASK) | reader))
                continue;
        return fd;
}

void ring_subscribe_for_good(struct segment *segment)
{
        atomic_fetch_or(&segment->at->header.watched, READER_UNLISTED);
}

static bool has_left(const struct segment *segment, uint32_t reader)
{
        struct flock lock = subscription_of(reader, F_WRLCK);

        return fcntl(segment->fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

void ring_forget_readers(struct segment *segment)
{
        shared32 *watched = &segment->at->header.watched;
        uint32_t seen = atomic_load(watched), left = seen;

        for (uint32_t reader = READER_DIRECT; reader <= READER_PASSIVE; reader <<= 1)
                if ((seen & reader) && has_left(segment, reader))
                        left &= ~reader;

        if (left != seen)
                atomic_compare_exchange_strong(watched, &seen, left & READER_MASK ? left : 0);
}

/* A reader says that it will sleep and then looks at the head. A writer moves that and then looks for
 * sleepers. */
void ring_sleep(struct segment *segment, uint64_t position, uint64_t usec)
{
        struct header *header = &segment->at->header;
        const uint32_t bell = atomic_load(&header->ring_bell);

        if (segment->client != 0)
                atomic_fetch_add(&header->ring_sleeps, 1);
        if (ring_head(segment) == position)
                futex_sleep(&header->ring_bell, bell, usec);
}

void ring_wake(const struct segment *segment)
{
        futex_wake(&segment->at->header.ring_bell);
}
