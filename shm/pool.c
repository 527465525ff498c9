/* SPDX-License-Identifier: Apache-2.0 */
/*
 * There is no free list, which a death could break: an item is free if its own first word says so, and a
 * cursor sweeps the array. Where it meets a long run of items in use, a sample of the array says
 * where to go on, or that the array should grow. So the cost of an allocation does not depend on its size.
 *
 * A client first tries what it has freed itself. One that makes and deletes entries in turn thus stays in
 * cache lines of its own, and leaves the cursor alone.
 */
#include "shm/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "shm/crash.h"
#include "shm/slot-word.h"

#define GROWTH_FRACTION 32
#define LONG_RUN 256
#define N_SAMPLES 512

static const struct {
        uint32_t step;
        uint32_t limit;
} kinds[] = {
        [POOL_SLOTS] = { 4096, SLOTS_MAX },
        [POOL_CELLS] = { 4096, CELLS_MAX },
        [POOL_CLIENTS] = { 256, CLIENTS_MAX },
};

static struct pool *pool_of(const struct segment *segment, enum pool_kind kind)
{
        struct header *header = &segment->at->header;

        return kind == POOL_SLOTS ? &header->slots : kind == POOL_CELLS ? &header->cells : &header->clients;
}

static shared32 *cursor_of(const struct segment *segment, enum pool_kind kind)
{
        return kind == POOL_SLOTS ? &segment->at->header.slot_cursor : &segment->at->header.cell_cursor;
}

static _Atomic uint32_t *recycled_of(struct segment *segment, enum pool_kind kind)
{
        return kind == POOL_SLOTS ? segment->recycled_slots : segment->recycled_cells;
}

int pool_back(const struct segment *segment, const void *address, size_t size)
{
        while (fallocate(segment->fd, 0, (const char *) address - (const char *) segment->at, (off_t) size) <
               0)
                if (errno != EINTR)
                        return -errno;
        return 0;
}

void pool_touch(const void *address, size_t size)
{
        size_t misalignment = (uintptr_t) address % getpagesize();

        (void) madvise((char *) address - misalignment, size + misalignment, MADV_POPULATE_WRITE);
}

static int back_and_touch(const struct segment *segment, const void *address, size_t size)
{
        int r = pool_back(segment, address, size);

        if (r >= 0)
                pool_touch(address, size);
        return r;
}

static int back_items(const struct segment *segment, enum pool_kind kind, uint32_t first, size_t n)
{
        struct layout *at = segment->at;
        int r;

        if (kind == POOL_CELLS)
                return back_and_touch(segment, &at->cells[first], n * sizeof(struct cell));
        if (kind == POOL_CLIENTS)
                return back_and_touch(segment, &at->clients[first], n * sizeof(struct client));

        r = back_and_touch(segment, &at->links[first], n * sizeof(struct links));
        if (r < 0)
                return r;
        return back_and_touch(segment, &at->slots[first], n * sizeof(struct slot));
}

/* Needs no lock: allocating a range again changes nothing, and zeros are valid free items. */
int pool_grow(struct segment *segment, enum pool_kind kind, uint32_t index)
{
        struct pool *pool = pool_of(segment, kind);
        uint32_t capacity = atomic_load(&pool->capacity), step = kinds[kind].step;

        if (index >= kinds[kind].limit)
                return -EOVERFLOW;

        while (capacity <= index) {
                uint32_t wanted = MAX(index + 1, capacity + capacity / GROWTH_FRACTION);
                int r;

                wanted = MIN(roundup(wanted, step), kinds[kind].limit);
                r = back_items(segment, kind, capacity, wanted - capacity);
                if (r < 0)
                        return r;

                CRASH_POINT("pool-backed");
                if (atomic_compare_exchange_strong(&pool->capacity, &capacity, wanted))
                        break;
        }
        return 0;
}

static bool is_free(const struct segment *segment, enum pool_kind kind, uint32_t index)
{
        if (kind == POOL_SLOTS)
                return slot_is_vacant(&segment->at->slots[index],
                                      relaxed_load(&segment->at->slots[index].word));
        return relaxed_load(&segment->at->cells[index].owner) == 0;
}

/* Returns the first free item of a sample that starts at `start`, or 0 if it has too few. */
static uint32_t find_room(const struct segment *segment, enum pool_kind kind, uint32_t start,
                          uint32_t capacity)
{
        uint32_t stride = capacity / N_SAMPLES, first = 0, n_free = 0;

        if (capacity < N_SAMPLES)
                return 0;

        for (uint32_t n = 0; n < N_SAMPLES; n++) {
                /* Uneven steps, in case the items in use follow a pattern. */
                uint32_t i = (start + n * stride + n * n % stride) % capacity;

                if (i == 0 || !is_free(segment, kind, i))
                        continue;
                first = first ?: i;
                if (++n_free > N_SAMPLES / GROWTH_FRACTION / 2)
                        return first;
        }
        return 0;
}

static uint32_t claim_in(struct segment *segment, enum pool_kind kind, uint32_t start, uint32_t end,
                         pool_claimer claim, uint32_t argument)
{
        for (uint32_t i = MAX(start, 1); i < end; i++)
                if (is_free(segment, kind, i) && claim(segment, i, argument)) {
                        relaxed_store(cursor_of(segment, kind), i + 1);
                        return i;
                }
        return 0;
}

/* Threads may overwrite each other's hints, or both try one. Neither does harm. */
void pool_recycle(struct segment *segment, enum pool_kind kind, uint32_t index)
{
        _Atomic uint32_t *recycled = recycled_of(segment, kind);

        for (size_t i = 0; i < N_RECYCLED; i++)
                if (relaxed_load(&recycled[i]) == 0) {
                        relaxed_store(&recycled[i], index);
                        return;
                }
}

static uint32_t claim_recycled(struct segment *segment, enum pool_kind kind, pool_claimer claim,
                               uint32_t argument)
{
        _Atomic uint32_t *recycled = recycled_of(segment, kind);

        for (size_t i = N_RECYCLED; i-- > 0;) {
                uint32_t index = relaxed_load(&recycled[i]);

                if (index == 0)
                        continue;
                relaxed_store(&recycled[i], 0);
                if (claim(segment, index, argument))
                        return index;
        }
        return 0;
}

int pool_claim(struct segment *segment, enum pool_kind kind, pool_claimer claim, uint32_t argument)
{
        struct pool *pool = pool_of(segment, kind);
        const uint32_t recycled = claim_recycled(segment, kind, claim, argument);

        if (recycled != 0)
                return (int) recycled;

        for (uint32_t start = relaxed_load(cursor_of(segment, kind));;) {
                uint32_t capacity = atomic_load(&pool->capacity), end = MIN(start + LONG_RUN, capacity);
                uint32_t index = claim_in(segment, kind, start, end, claim, argument);
                int r;

                if (index != 0)
                        return (int) index;

                start = find_room(segment, kind, end, capacity);
                if (start != 0)
                        continue;

                /* Only an array that cannot grow is searched to its last item. */
                r = pool_grow(segment, kind, capacity);
                if (r < 0)
                        return (int) claim_in(segment, kind, 1, capacity, claim, argument) ?: r;
                start = capacity;
        }
}
