/* SPDX-License-Identifier: Apache-2.0 */
#include "shm/flush.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "shm/client.h"
#include "shm/crash.h"
#include "shm/layout.h"
#include "shm/wait.h"

/* Past this a leader is late: either it is stopped, or the disk is slow. */
#define STALL_MSEC 250
#define SLICE_MSEC (WAIT_SLICE_USEC / USEC_PER_MSEC)

/*
 * What flush_alone() adds to `flush_private`. The first release adds 1, and does not say in its client's
 * entry that it is flushing, so its part of the count cannot be corrected.
 */
#define PRIVATE_FLUSHER (UINT32_C(1) << 16)

void flusher_init(struct flusher *flusher, const struct segment *segment, int fd)
{
        const struct header *header = &segment->at->header;

        flusher->fd = fd;
        flusher->blind = atomic_load(&header->flush_private) != 0;
        flusher->blind_turn = atomic_load(&header->flush_started) + 1;
}

uint32_t flush_ticket(const struct segment *segment)
{
        return atomic_load(&segment->at->header.flush_failures);
}

static int flush(struct segment *segment, int fd)
{
        uint64_t began = clock_usec(CLOCK_MONOTONIC);
        int r;

        CRASH_POINT("flush-starting");
        r = fdatasync(fd) < 0 ? -errno : 0;
        CRASH_POINT("flush-returned");
        if (r < 0)
                atomic_fetch_add(&segment->at->header.flush_failures, 1);

        client_count(segment, COUNTER_FLUSHES, 1);
        client_count(segment, COUNTER_FLUSH_USEC, clock_usec(CLOCK_MONOTONIC) - began);
        return r;
}

static bool take_lead(struct segment *segment, uint64_t from)
{
        uint32_t token = client_current_token(segment, segment->client);
        uint64_t ours = (uint64_t) clock_msec() << 32 | token;

        return atomic_compare_exchange_strong(&segment->at->header.flush_leader, &from, ours);
}

static uint32_t group_of(uint32_t turn)
{
        return UINT32_C(1) << turn % 32;
}

/* Of those who need the next flush, one is enough to lead it. If it fails to, the rest's slices end. */
static void resign(struct header *header)
{
        uint32_t next = group_of(atomic_load(&header->flush_finished) + 1);

        atomic_store(&header->flush_leader, 0);
        atomic_fetch_add(&header->flush_bell, 1);
        futex_wake_in(&header->flush_bell, next, 1);
        futex_wake_in(&header->flush_bell, ~next, INT_MAX);
}

static bool is_finished(const struct header *header, uint32_t turn)
{
        return (int32_t) (atomic_load(&header->flush_finished) - turn) >= 0;
}

/*
 * The part of `flush_private` that is certainly of dead clients. A living one that is counted either shows in
 * its entry during the search, or has begun since the search did.
 */
static uint32_t count_dead_flushers(struct segment *segment)
{
        const struct header *header = &segment->at->header;
        uint64_t begun = atomic_load(&header->private_flushes);
        uint32_t count;

        for (client_id id = 1; id < client_limit(segment); id++)
                if (atomic_load(&segment->at->clients[id].flushing) != 0 && !client_probe(segment, id))
                        return 0;

        count = atomic_load(&header->flush_private) & ~(PRIVATE_FLUSHER - 1);
        return atomic_load(&header->private_flushes) == begun ? count : 0;
}

/*
 * For a blind leader. Once all writers so far are told to write again, what dead clients may have been told
 * matters no more. There is only one leader, so nobody is subtracted twice.
 */
static void assume_failure(struct segment *segment)
{
        struct header *header = &segment->at->header;
        uint32_t dead = count_dead_flushers(segment);

        atomic_fetch_add(&header->flush_failures, 1);
        atomic_fetch_sub(&header->flush_private, dead);
}

static int lead(struct segment *segment, const struct flusher *flusher, uint32_t needed)
{
        struct header *header = &segment->at->header;
        int r = 0;

        if (!is_finished(header, needed)) {
                uint32_t turn = atomic_fetch_add(&header->flush_started, 1) + 1;

                if (flusher->blind && turn == flusher->blind_turn)
                        assume_failure(segment);

                r = flush(segment, flusher->fd);
                atomic_store(&header->flush_finished, turn);
                CRASH_POINT("flush-finished");
        }

        resign(header);
        return r;
}

/* Returns whether the leader was dead. Its flush may have failed, and only it would have been told. */
static bool depose(struct segment *segment, uint64_t leader)
{
        client_id id = client_of_token(leader);

        if (!client_probe(segment, id) && (uint32_t) client_current_token(segment, id) == (uint32_t) leader)
                return false;

        if (take_lead(segment, leader)) {
                atomic_fetch_add(&segment->at->header.flush_failures, 1);
                resign(&segment->at->header);
        }
        return true;
}

/*
 * Whether to flush without a late leader. On a slow disk that would only make things worse, so one writer at
 * a time goes ahead as a scout. The rest follow if the leader is still not done a slice after the scout is.
 */
static bool may_leave(struct header *header, uint64_t leader)
{
        const uint64_t overtaken = atomic_load(&header->flush_overtaken);
        uint32_t scout = atomic_load(&header->flush_scout_msec);

        if ((uint32_t) overtaken == leader >> 32 && clock_age_msec(overtaken >> 32) >= SLICE_MSEC)
                return true;
        return clock_age_msec(scout) >= STALL_MSEC &&
               atomic_compare_exchange_strong(&header->flush_scout_msec, &scout, clock_msec());
}

/* After a private flush that began while `leader` led. */
static void note_overtaken(struct header *header, uint64_t leader)
{
        if (leader != 0 && atomic_load(&header->flush_leader) == leader &&
            (uint32_t) atomic_load(&header->flush_overtaken) != leader >> 32)
                atomic_store(&header->flush_overtaken, (uint64_t) clock_msec() << 32 | leader >> 32);
}

int flush_join(struct segment *segment, const struct flusher *flusher, uint32_t ticket)
{
        struct header *header = &segment->at->header;
        struct waiter waiter = waiter_begin(segment, object_make(OBJECT_FLUSH, 0));
        int r = 0;

        /* A flush that is already under way may have passed our block. */
        uint32_t needed = atomic_load(&header->flush_started) + 1;

        while (r >= 0) {
                uint32_t bell = atomic_load(&header->flush_bell), age;
                uint64_t leader = atomic_load(&header->flush_leader);

                if (is_finished(header, needed))
                        break;

                if (leader == 0) {
                        if (!take_lead(segment, 0))
                                continue;

                        /* Our own flush is enough, even if `needed` is so old that it seems to lie ahead. */
                        r = lead(segment, flusher, needed);
                        break;
                }

                age = clock_age_msec(leader >> 32);
                if (age >= SLICE_MSEC && depose(segment, leader))
                        continue;

                if (age >= STALL_MSEC && may_leave(header, leader))
                        r = -ETIMEDOUT;
                else if (futex_sleep_in(&header->flush_bell, bell, group_of(needed), WAIT_SLICE_USEC))
                        r = waiter_check(&waiter, true, UINT64_MAX);
        }

        waiter_end(&waiter);
        return r >= 0 && flush_ticket(segment) != ticket ? -EAGAIN : r;
}

int flush_alone(struct segment *segment, int fd)
{
        shared32 *flushing = &segment->at->clients[segment->client].flushing;
        struct header *header = &segment->at->header;
        const uint64_t leader = atomic_load(&header->flush_leader);
        int r;

        /* A death in here leaves `flush_private` too high, until the first flush that this makes careful. */
        atomic_fetch_add(flushing, 1);
        atomic_fetch_add(&header->private_flushes, 1);
        atomic_fetch_add(&header->flush_private, PRIVATE_FLUSHER);
        r = flush(segment, fd);
        atomic_fetch_sub(&header->flush_private, PRIVATE_FLUSHER);
        atomic_fetch_sub(flushing, 1);

        note_overtaken(header, leader);
        return r;
}
