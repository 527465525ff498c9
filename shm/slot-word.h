/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The word that holds all of a slot's state, so that each transition is one atomic step. Private to shm/.
 *
 *      63      24 23    8 7         4      3        2     1   0
 *      generation  owner  operation  waiters  doomed  state
 */
#pragma once

#include "shm/layout.h"
#include "shm/slot.h"

#define WORD_STATE UINT64_C(0x3)
#define WORD_DOOMED UINT64_C(0x4)  /* a collector is searching for links; whoever adds one clears this */
#define WORD_WAITERS UINT64_C(0x8) /* somebody sleeps until the owner is done */

static inline uint64_t word_make(slot_id id, enum slot_state state, client_id owner, enum operation operation)
{
        return slot_id_generation(id) << SLOT_INDEX_BITS | (uint64_t) owner << 8 | (uint64_t) operation << 4 |
               state;
}

static inline enum slot_state word_state(uint64_t word)
{
        return word & WORD_STATE;
}

static inline enum operation word_operation(uint64_t word)
{
        return word >> 4 & 0xf;
}

static inline client_id word_owner(uint64_t word)
{
        return word >> 8 & 0xffff;
}

static inline slot_id word_id(uint64_t word, uint32_t index)
{
        return word >> SLOT_INDEX_BITS << SLOT_INDEX_BITS | index;
}

static inline struct slot *slot_at(const struct segment *segment, slot_id id)
{
        return &segment->at->slots[slot_id_index(id)];
}

/* The word of the slot `id`, or 0, which reads as FREE, if there is no such slot any more. */
static inline uint64_t word_load(const struct segment *segment, slot_id id)
{
        uint64_t word;

        if (slot_id_index(id) >= atomic_load(&segment->at->header.slots.capacity))
                return 0;

        word = atomic_load(&slot_at(segment, id)->word);
        return word_id(word, slot_id_index(id)) == id ? word : 0;
}

/* -ENOENT if the slot is gone. Afterwards the caller must look at the word again: it may have gone since. */
int slot_lock(struct segment *segment, slot_id id, uint64_t limit_usec);
int slot_lock_owned(struct segment *segment, slot_id id, uint64_t limit_usec);
void slot_unlock(struct segment *segment, slot_id id);

/* Whether a slot with this word is free, and no latecomer for its last entry has or may yet take its mutex.
 */
bool slot_is_vacant(const struct slot *slot, uint64_t word);
