/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The segment: a file on tmpfs that every client maps. It holds slots, which have an optional name and opaque
 * data, and knows nothing of what they stand for. Calls in shm/ return a negative errno and set no message.
 *
 * Any process may die between any two stores. So each change is a series of single stores of which every
 * prefix is valid, and there are no counts that a death could leave wrong.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef uint32_t client_id;

/* A generation above an index. Never 0, and never used twice. */
typedef uint64_t slot_id;

#define SLOT_INDEX_BITS 24

static inline uint32_t slot_id_index(slot_id id)
{
        return id & ((UINT32_C(1) << SLOT_INDEX_BITS) - 1);
}

static inline uint64_t slot_id_generation(slot_id id)
{
        return id >> SLOT_INDEX_BITS;
}

/* The id of the generation before, in the same slot. */
static inline slot_id slot_id_previous(slot_id id)
{
        return id - (UINT64_C(1) << SLOT_INDEX_BITS);
}

/* What the segment was built from. Opaque here. */
struct segment_identity {
        uint8_t bytes[64];
};

struct segment;

/* Sets up the empty file `fd`, and takes it. */
int segment_create(int fd, const struct segment_identity *identity, struct segment **ret);

/* Lets others map it. New slots will get generations above `generation_floor`. */
void segment_publish(struct segment *segment, uint64_t generation_floor);

/* Takes `fd`. -ESTALE if it was never published, -EPROTO if its layout is another. */
int segment_map(int fd, bool writable, struct segment **ret);

void segment_freep(struct segment **segment);

int segment_fd(const struct segment *segment);
const struct segment_identity *segment_identity(const struct segment *segment);
uint64_t segment_generation_floor(const struct segment *segment);

/* Whether our mutexes are the same as those of whoever built it. */
bool segment_abi_matches(const struct segment *segment);

/* How long a wait may last without progress. */
void segment_set_timeout(struct segment *segment, uint64_t usec);

/* One of 32 shared words that are the caller's to define. They start at 0. */
_Atomic uint64_t *segment_variable(struct segment *segment, unsigned number);

/* All slots have an index below this. */
uint32_t segment_n_slots(const struct segment *segment);
