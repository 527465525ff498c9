/* SPDX-License-Identifier: Apache-2.0 */
/* The transitions that slot.h draws. */
#include "shm/slot.h"

#include <errno.h>
#include <sys/param.h>

#include "shm/blob.h"
#include "shm/client.h"
#include "shm/crash.h"
#include "shm/hold.h"
#include "shm/link.h"
#include "shm/lock.h"
#include "shm/pool.h"
#include "shm/slot-word.h"
#include "shm/wait.h"

/* After so many entries in a row a slot waits for the cursor, so that generations rise evenly in all slots.
 */
#define REUSES_IN_A_ROW 256

/* Nearly every owner is done sooner, and to ask the kernel whether one lives takes a lock that all share. */
#define PROBE_AFTER_USEC (5 * USEC_PER_MSEC)

static const void *futex_of(const struct slot *slot)
{
        return (const uint32_t *) &slot->word + (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
}

static int acquire(struct segment *segment, slot_id id, uint64_t limit_usec)
{
        return lock_acquire(segment, &slot_at(segment, id)->lock, object_make(OBJECT_SLOT, slot_id_index(id)),
                            limit_usec);
}

/* slot_forget_visitors() may have been first. */
static void end_visit(struct slot *slot)
{
        uint32_t seen = LOCK_READY + LOCK_VISITOR;

        while (seen >= LOCK_VISITOR &&
               !atomic_compare_exchange_weak(&slot->lock_ready, &seen, seen - LOCK_VISITOR))
                continue;
}

/*
 * Nothing keeps the slot for a visitor, and one that was stopped with the mutex of a freed slot would hold up
 * the next entry there. So it counts itself and then looks, while slot_is_vacant() looks and then reads the
 * count: either the visitor turns back, or the slot is not reused until it has left.
 */
static int acquire_as_visitor(struct segment *segment, slot_id id, uint64_t limit_usec)
{
        struct slot *slot = slot_at(segment, id);
        int r;

        atomic_fetch_add(&slot->lock_ready, LOCK_VISITOR);
        r = word_state(word_load(segment, id)) == SLOT_FREE ? -ENOENT : acquire(segment, id, limit_usec);
        end_visit(slot);
        return r;
}

static int note_locked(struct segment *segment, slot_id id, int r)
{
        if (r < 0)
                return r;
        if (r > 0)
                atomic_store(&slot_at(segment, id)->lock_died, true);

        CRASH_POINT("slot-locked");
        return 0;
}

int slot_lock(struct segment *segment, slot_id id, uint64_t limit_usec)
{
        return note_locked(segment, id, acquire_as_visitor(segment, id, limit_usec));
}

int slot_lock_owned(struct segment *segment, slot_id id, uint64_t limit_usec)
{
        return note_locked(segment, id, acquire(segment, id, limit_usec));
}

/* In this order: a visitor counts until it has the mutex. */
bool slot_is_vacant(const struct slot *slot, uint64_t word)
{
        uint32_t ready;

        if (word_state(word) != SLOT_FREE)
                return false;

        ready = atomic_load(&slot->lock_ready);
        return ready == 0 || (ready == LOCK_READY && lock_thread(&slot->lock) == 0);
}

void slot_forget_visitors(struct segment *segment, uint32_t index)
{
        struct slot *slot = &segment->at->slots[index];

        if (atomic_load(&slot->lock_ready) >= LOCK_VISITOR &&
            word_state(atomic_load(&slot->word)) == SLOT_FREE)
                atomic_store(&slot->lock_ready, LOCK_READY);
}

void slot_unlock(struct segment *segment, slot_id id)
{
        CRASH_POINT("slot-unlocking");
        lock_release(segment, &slot_at(segment, id)->lock);
}

static void own(struct slot *slot)
{
        if (!atomic_load(&slot->lock_ready)) {
                lock_init(&slot->lock);
                atomic_store(&slot->lock_ready, LOCK_READY);
        }
        relaxed_store(&slot->since_msec, clock_msec());
}

/* FREE -> RESERVED */
static bool claim(struct segment *segment, uint32_t index, uint32_t operation)
{
        struct slot *slot = &segment->at->slots[index];
        uint64_t word = atomic_load(&slot->word);
        uint64_t generation = MAX(slot_id_generation(word), segment->at->header.generation_floor) + 1;

        return slot_is_vacant(slot, word) &&
               atomic_compare_exchange_strong(
                       &slot->word, &word,
                       word_make(generation << SLOT_INDEX_BITS, SLOT_RESERVED, segment->client, operation));
}

int slot_reserve(struct segment *segment, enum operation operation, slot_id *ret)
{
        int index = pool_claim(segment, POOL_SLOTS, claim, operation);

        if (index < 0)
                return index;
        CRASH_POINT("slot-reserved");

        own(&segment->at->slots[index]);
        *ret = word_id(atomic_load(&segment->at->slots[index].word), index);
        return 0;
}

int slot_restore(struct segment *segment, slot_id id)
{
        int r;

        if (slot_id_index(id) == 0 || slot_id_generation(id) == 0)
                return -EINVAL;

        r = pool_grow(segment, POOL_SLOTS, slot_id_index(id));
        if (r < 0)
                return r;
        if (word_state(relaxed_load(&slot_at(segment, id)->word)) != SLOT_FREE)
                return -EEXIST;

        relaxed_store(&slot_at(segment, id)->word,
                      word_make(id, SLOT_RESERVED, segment->client, OPERATION_RECOVER));
        own(slot_at(segment, id));
        return 0;
}

/* Others only ever set WORD_WAITERS in an owned slot's word, so the owner can change the rest freely. */
static void change_state(struct segment *segment, slot_id id, enum slot_state state)
{
        struct slot *slot = slot_at(segment, id);

        atomic_fetch_xor(&slot->word, word_state(atomic_load(&slot->word)) ^ state);
}

/* RESERVED -> READY */
void slot_publish(struct segment *segment, slot_id id)
{
        change_state(segment, id, SLOT_READY);
        CRASH_POINT("slot-published");
}

/* RESERVED -> DYING */
void slot_condemn(struct segment *segment, slot_id id)
{
        change_state(segment, id, SLOT_DYING);
        CRASH_POINT("slot-condemned");
}

/* READY -> READY, with an owner */
int slot_begin(struct segment *segment, slot_id id, enum operation operation)
{
        struct slot *slot = slot_at(segment, id);
        uint64_t word = word_load(segment, id);
        int r;

        if (word_state(word) != SLOT_READY)
                return -ENOENT;
        if (word_owner(word))
                return -EBUSY;

        r = slot_lock(segment, id, segment->timeout_usec);
        if (r < 0)
                return r;

        word = word_load(segment, id);
        if (word_state(word) != SLOT_READY)
                r = -ENOENT;
        else if (word_owner(word))
                r = -EBUSY;
        else {
                /* A slot without an owner changes only under its mutex, but for WORD_DOOMED being cleared. */
                own(slot);
                atomic_store(&slot->word, word_make(id, SLOT_READY, segment->client, operation));
        }

        slot_unlock(segment, id);
        return r;
}

/*
 * Whoever ends one of these does so before it asks this, with sequentially consistent atomics. So the last of
 * them sees none, and a true answer may be trusted without the mutex.
 */
static bool is_kept(const struct segment *segment, slot_id id, uint64_t word)
{
        return word_state(word) != SLOT_READY || word_owner(word) ||
               (version_flags(atomic_load(&slot_at(segment, id)->version)) & SLOT_PINNED) ||
               hold_any(segment, id) || link_witnessed(segment, id);
}

static bool collect_locked(struct segment *segment, slot_id id)
{
        struct slot *slot = slot_at(segment, id);
        uint64_t word = word_load(segment, id);

        /* Holds are added under the mutex, so none can come between this test and DYING. */
        if (is_kept(segment, id, word))
                return false;

        /* Links are added without it. Either the search finds a new link, or link_add() sees the mark. */
        word |= WORD_DOOMED;
        atomic_store(&slot->word, word);
        CRASH_POINT("slot-doomed");

        if (!(version_flags(atomic_load(&slot->version)) & SLOT_LEAF) && link_search(segment, id)) {
                atomic_fetch_and(&slot->word, ~WORD_DOOMED);
                return false;
        }

        own(slot);
        return atomic_compare_exchange_strong(&slot->word, &word,
                                              word_make(id, SLOT_DYING, segment->client, OPERATION_DELETE));
}

/* READY -> DYING */
int slot_collect(struct segment *segment, slot_id id)
{
        int r;

        if (is_kept(segment, id, word_load(segment, id)))
                return 0;

        r = slot_lock(segment, id, UPKEEP_LIMIT_USEC);
        if (r < 0)
                return r == -ENOENT ? 0 : r;

        r = collect_locked(segment, id);
        slot_unlock(segment, id);
        return r;
}

static bool is_orphan(const struct segment *segment, uint64_t word)
{
        return word_owner(word) && client_is_dead(segment, word_owner(word));
}

static bool take_over(struct segment *segment, slot_id id)
{
        struct slot *slot = slot_at(segment, id);
        uint64_t word = word_load(segment, id);

        while (is_orphan(segment, word)) {
                uint64_t ours = word_make(id, word_state(word), segment->client, OPERATION_RECOVER);

                if (atomic_compare_exchange_strong(&slot->word, &word, ours | (word & WORD_WAITERS))) {
                        own(slot);
                        return true;
                }
                word = word_load(segment, id);
        }
        return false;
}

/* A dead owner -> us */
int slot_adopt(struct segment *segment, slot_id id)
{
        int r;

        if (!is_orphan(segment, word_load(segment, id)))
                return 0;
        if (!atomic_load(&slot_at(segment, id)->lock_ready))
                return take_over(segment, id);

        /* The mutex keeps the next client with the dead one's id from becoming the owner in between. */
        r = slot_lock(segment, id, UPKEEP_LIMIT_USEC);
        if (r < 0)
                return r == -ENOENT ? 0 : r;

        r = take_over(segment, id);
        slot_unlock(segment, id);
        return r;
}

static void let_go(struct segment *segment, slot_id id, uint64_t word)
{
        struct slot *slot = slot_at(segment, id);

        CRASH_POINT("slot-letting-go");
        if (atomic_exchange(&slot->word, word) & WORD_WAITERS)
                futex_wake(futex_of(slot));
        CRASH_POINT("slot-let-go");
}

void slot_end(struct segment *segment, slot_id id)
{
        let_go(segment, id, word_make(id, SLOT_READY, 0, OPERATION_NONE));
}

void slot_abandon(struct segment *segment, slot_id id)
{
        let_go(segment, id,
               word_make(id, word_state(word_load(segment, id)), CLIENT_NOBODY, OPERATION_RECOVER));
}

/* DYING -> FREE */
void slot_free(struct segment *segment, slot_id id)
{
        struct slot *slot = slot_at(segment, id);

        hold_free_all(segment, id);
        blob_replace(segment, &slot->version, version_next(atomic_load(&slot->version), 0, 0));

        relaxed_store(&slot->used_usec, 0);
        relaxed_store(&slot->progress, 0);
        relaxed_store(&slot->progress_total, 0);
        relaxed_store(&slot->expected, 0);
        relaxed_store(&slot->witness, 0);
        relaxed_store(&slot->sequence, 0);
        relaxed_store(&slot->marks, 0);
        relaxed_store(&slot->last_device, 0);
        let_go(segment, id, word_make(id, SLOT_FREE, 0, OPERATION_NONE));

        if (slot_id_generation(id) % REUSES_IN_A_ROW != 0)
                pool_recycle(segment, POOL_SLOTS, slot_id_index(id));
}

void slot_beat(struct segment *segment, slot_id id)
{
        atomic_fetch_add(&slot_at(segment, id)->beats, 1);
}

/* Changes whenever the owner does anything. Upkeep outwaits a series of quick owners, but no slow one. */
static uint64_t signs_of_life(const struct slot *slot)
{
        const uint64_t work = relaxed_load(&slot->progress) + relaxed_load(&slot->beats);

        return relaxed_load(&slot->since_msec) + (waiter_in_upkeep() ? 0 : work);
}

int slot_wait(struct segment *segment, slot_id id, uint64_t limit_usec, int (*tick)(void *userdata),
              void *userdata)
{
        struct waiter waiter = waiter_begin(segment, object_make(OBJECT_RESERVATION, slot_id_index(id)));
        struct slot *slot = slot_at(segment, id);
        uint64_t signs = signs_of_life(slot), patience = PROBE_AFTER_USEC;
        int r = 0;

        /* Some callers only make sure that nobody is at work, which must not count as a wait. */
        if (!word_owner(word_load(segment, id)))
                return 0;

        while (r >= 0) {
                uint64_t word = word_load(segment, id), before = signs;

                if (!word_owner(word))
                        break;

                if (!is_orphan(segment, word) &&
                    atomic_compare_exchange_strong(&slot->word, &word, word | WORD_WAITERS)) {
                        word |= WORD_WAITERS;
                        futex_sleep(futex_of(slot), (uint32_t) word, MIN(patience, waiter_slice(&waiter)));
                        patience = WAIT_SLICE_USEC;
                        if (word_load(segment, id) == word)
                                client_probe(segment, word_owner(word));
                }
                if (is_orphan(segment, word_load(segment, id))) {
                        r = -EOWNERDEAD;
                        break;
                }

                signs = signs_of_life(slot);
                r = waiter_check(&waiter, signs != before || !word_owner(word_load(segment, id)), limit_usec);
                if (r >= 0 && tick)
                        r = tick(userdata);
        }

        waiter_end(&waiter);
        return r;
}
