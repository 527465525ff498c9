/* SPDX-License-Identifier: Apache-2.0 */
/* A slot has a few words for holds, and then a chain of cells that only grows until the slot is freed. */
#include "shm/hold.h"

#include <errno.h>

#include "shm/blob.h"
#include "shm/client.h"
#include "shm/crash.h"
#include "shm/slot-word.h"
#include "shm/wait.h"

#define CELL_HOLDS (2 * CELL_WORDS)

static uint32_t cell_owner(slot_id id)
{
        return slot_id_index(id) | CELL_OF_HOLDS;
}

/* A reader without the mutex may find the slot freed, and its cells put to other use. */
static struct cell *cell_of(const struct segment *segment, slot_id id, uint32_t index)
{
        if (index == 0 || index >= atomic_load(&segment->at->header.cells.capacity) ||
            atomic_load(&segment->at->cells[index].owner) != cell_owner(id))
                return NULL;
        return &segment->at->cells[index];
}

/* Steps through all words, used or not. At the end, the cursor rests on the last cell. */
static inline hold_t *word_next(const struct segment *segment, slot_id id, struct hold_cursor *cursor)
{
        struct slot *slot = slot_at(segment, id);
        struct cell *cell = cell_of(segment, id, cursor->cell);
        uint32_t next;

        if (cursor->cell == 0 && cursor->position < SLOT_HOLDS)
                return &slot->holds[cursor->position++];
        if (cursor->cell != 0 && !cell)
                return NULL;
        if (cell && cursor->position < CELL_HOLDS)
                return &cell->holds[cursor->position++];

        next = atomic_load(cell ? &cell->next : &slot->more_holds);
        cell = cell_of(segment, id, next);
        if (!cell)
                return NULL;

        *cursor = (struct hold_cursor){ next, 1 };
        return &cell->holds[0];
}

hold_t *hold_next(const struct segment *segment, slot_id id, struct hold_cursor *cursor, uint32_t *ret_holder)
{
        for (hold_t *hold; (hold = word_next(segment, id, cursor));) {
                *ret_holder = atomic_load(hold);
                if (*ret_holder != 0)
                        return hold;
        }
        return NULL;
}

static int find_unused(struct segment *segment, slot_id id, hold_t **ret)
{
        struct hold_cursor cursor = { 0 };
        struct cell *cell;
        int index;

        for (hold_t *hold; (hold = word_next(segment, id, &cursor));)
                if (atomic_load(hold) == 0) {
                        *ret = hold;
                        return 0;
                }

        index = cell_claim(segment, cell_owner(id));
        if (index < 0)
                return index;

        cell = &segment->at->cells[index];
        for (size_t i = 0; i < CELL_HOLDS; i++)
                relaxed_store(&cell->holds[i], 0);
        atomic_store(cursor.cell ? &segment->at->cells[cursor.cell].next : &slot_at(segment, id)->more_holds,
                     index);

        *ret = &cell->holds[0];
        return 0;
}

static int may_hold(const struct segment *segment, slot_id id, enum hold_mode mode)
{
        uint64_t word;

        if (mode == HOLD_AS_OWNER)
                return 0;

        word = word_load(segment, id);
        if (word_state(word) != SLOT_READY ||
            (mode == HOLD_VISIBLE &&
             (version_flags(atomic_load(&slot_at(segment, id)->version)) & SLOT_HIDDEN)))
                return -ENOENT;

        /* A remover has looked for holds, and does not look again once its change is on the disk. */
        return word_operation(word) == OPERATION_REMOVE ? -EBUSY : 0;
}

int hold_add(struct segment *segment, slot_id id, uint32_t holder, enum hold_mode mode, hold_t **ret)
{
        hold_t *hold = NULL;
        int r;

        r = may_hold(segment, id, mode);
        if (r < 0)
                return r;

        r = (mode == HOLD_AS_OWNER ? slot_lock_owned : slot_lock)(segment, id, segment->timeout_usec);
        if (r < 0)
                return r;

        /* slot_collect() and slot_begin() take this mutex, so neither comes between the test and the hold. */
        r = may_hold(segment, id, mode) ?: find_unused(segment, id, &hold);
        if (hold) {
                /* The mutex orders it before the next collector or owner. */
                atomic_store_explicit(hold, holder, memory_order_release);
                *ret = hold;
        }

        slot_unlock(segment, id);
        return r;
}

void hold_drop(hold_t *hold)
{
        atomic_store(hold, 0);
        CRASH_POINT("hold-dropped");
}

static hold_t *next_dead(const struct segment *segment, slot_id id, struct hold_cursor *cursor)
{
        uint32_t holder;

        for (hold_t *hold; (hold = hold_next(segment, id, cursor, &holder));)
                if (!(holder & HOLDER_SLOT) && client_is_dead(segment, holder))
                        return hold;
        return NULL;
}

int hold_drop_dead(struct segment *segment, slot_id id)
{
        struct hold_cursor cursor = { 0 };
        int r;

        /* A slot that is not READY has an owner, whose heir deals with all of it. */
        if (word_state(word_load(segment, id)) != SLOT_READY || !next_dead(segment, id, &cursor))
                return 0;

        /* Under the mutex no word is taken anew, so one that names a dead client goes on doing so. */
        r = slot_lock(segment, id, UPKEEP_LIMIT_USEC);
        if (r < 0)
                return r == -ENOENT ? 0 : r;

        cursor = (struct hold_cursor){ 0 };
        if (word_state(word_load(segment, id)) == SLOT_READY)
                for (hold_t *hold; (hold = next_dead(segment, id, &cursor));)
                        hold_drop(hold);

        slot_unlock(segment, id);
        return 0;
}

bool hold_any(const struct segment *segment, slot_id id)
{
        uint32_t holder;

        return hold_next(segment, id, &(struct hold_cursor){ 0 }, &holder);
}

void hold_count(const struct segment *segment, slot_id id, uint32_t *ret_clients, uint32_t *ret_slots)
{
        const struct slot *slot = slot_at(segment, id);
        struct hold_cursor cursor = { 0 };
        uint32_t any = relaxed_load(&slot->more_holds), clients = 0, slots = 0;

#pragma GCC unroll 8
        for (size_t i = 0; i < SLOT_HOLDS; i++)
                any |= relaxed_load(&slot->holds[i]);

        if (any != 0)
                for (uint32_t holder; hold_next(segment, id, &cursor, &holder);)
                        ++*(holder & HOLDER_SLOT ? &slots : &clients);

        *ret_clients = clients;
        *ret_slots = slots;
}

void hold_free_all(struct segment *segment, slot_id id)
{
        struct slot *slot = slot_at(segment, id);

        for (size_t i = 0; i < SLOT_HOLDS; i++)
                relaxed_store(&slot->holds[i], 0);

        if (atomic_load(&slot->more_holds) != 0) {
                /* The chain is let go before it is freed, and the flag covers a death in between. */
                bool died = atomic_exchange(&slot->lock_died, true);

                cell_free_chain(segment, atomic_exchange(&slot->more_holds, 0));
                atomic_store(&slot->lock_died, died);
        }

        if (atomic_load(&slot->lock_died)) {
                cell_free_strays(segment, cell_owner(id), 0);
                atomic_store(&slot->lock_died, false);
        }
}
