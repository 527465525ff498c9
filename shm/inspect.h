/* SPDX-License-Identifier: Apache-2.0 */
/* Naming who holds what and who waits for it. Takes no lock, so each answer is of a moment. */
#pragma once

#include "shm/client.h"
#include "shm/slot.h"
#include "shm/wait.h"

struct lock_view {
        uint64_t object;
        enum object_type type;
        bool waiting;
        slot_id id; /* 0 for a stripe and the flush */
        enum operation operation;
        uint32_t age_msec;
        struct client_view client; /* just a thread id in `pid`, where the holder has yet to say who it is */
};

/* False if nobody holds it. */
bool inspect_holder(const struct segment *segment, uint64_t object, struct lock_view *ret);

/* Steps through all holders, then all waiters, from a cursor of 0. False at the end. */
bool inspect_next(const struct segment *segment, uint64_t *cursor, struct lock_view *ret);

/* The cells that are in use, which are none in an empty segment. */
uint32_t inspect_n_cells(const struct segment *segment);
