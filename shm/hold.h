/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Holds: references that a client or another slot has on a slot. The word that names the holder is the
 * reference, so taking or dropping one is a single store, and counts are derived.
 */
#pragma once

#include <stdatomic.h>

#include "shm/segment.h"

/* A holder is a client_id, or this and the index of a slot. */
#define HOLDER_SLOT (UINT32_C(1) << 31)

typedef _Atomic uint32_t hold_t;

enum hold_mode {
        HOLD_VISIBLE,  /* on a READY slot that is not hidden */
        HOLD_HIDDEN,   /* on any READY slot */
        HOLD_AS_OWNER, /* on a slot that the caller owns, which may be RESERVED */
};

/* -ENOENT if the slot was reused or has begun to die; -EBUSY while it is being removed. */
int hold_add(struct segment *segment, slot_id id, uint32_t holder, enum hold_mode mode, hold_t **ret);

/* The caller calls slot_collect() next. */
void hold_drop(hold_t *hold);

/* Drops the holds of clients that are known to be dead. */
int hold_drop_dead(struct segment *segment, slot_id id);

struct hold_cursor {
        uint32_t cell;
        uint32_t position;
};

static inline uint64_t hold_cursor_pack(struct hold_cursor cursor)
{
        return (uint64_t) cursor.cell << 32 | cursor.position;
}

static inline struct hold_cursor hold_cursor_unpack(uint64_t packed)
{
        return (struct hold_cursor){ packed >> 32, (uint32_t) packed };
}

/* Steps through a slot's holds without a lock, from a zeroed cursor. Returns NULL at the end. */
hold_t *hold_next(const struct segment *segment, slot_id id, struct hold_cursor *cursor,
                  uint32_t *ret_holder);

bool hold_any(const struct segment *segment, slot_id id);
void hold_count(const struct segment *segment, slot_id id, uint32_t *ret_clients, uint32_t *ret_slots);

/* For slot_free(). */
void hold_free_all(struct segment *segment, slot_id id);
