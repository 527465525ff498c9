/* SPDX-License-Identifier: Apache-2.0 */
#include "shm/link.h"

#include <errno.h>

#include "shm/blob.h"
#include "shm/crash.h"
#include "shm/slot-word.h"

static shared32 *link_at(const struct segment *segment, slot_id id, unsigned position)
{
        return &segment->at->links[slot_id_index(id)].to[position];
}

bool link_exists(const struct segment *segment, uint32_t index, slot_id target)
{
        const struct links *links = &segment->at->links[index];

        return atomic_load(&links->to[0]) == slot_id_index(target) ||
               atomic_load(&links->to[1]) == slot_id_index(target);
}

int link_add(struct segment *segment, slot_id id, unsigned position, slot_id target, bool hidden_too)
{
        uint64_t word;
        unsigned flags;

        /* Publish, then look. A collector and a remover mark, then search. One of the two sees the other. */
        atomic_store(link_at(segment, id, position), slot_id_index(target));
        CRASH_POINT("link-added");

        do {
                word = word_load(segment, target);
                if (word_state(word) != SLOT_READY)
                        return -ENOENT;
        } while ((word & WORD_DOOMED) && !atomic_compare_exchange_strong(&slot_at(segment, target)->word,
                                                                         &word, word & ~WORD_DOOMED));

        if (word_operation(word) == OPERATION_REMOVE)
                return -EBUSY;

        flags = version_flags(atomic_load(&slot_at(segment, target)->version));
        if ((flags & SLOT_HIDDEN) && !hidden_too)
                return -ENOENT;

        /* A link does not keep a leaf, so what the flags were read from may have been its successor. */
        if (word_state(word_load(segment, target)) != SLOT_READY)
                return -ENOENT;
        return flags & SLOT_LEAF ? -EINVAL : 0;
}

void link_restore(struct segment *segment, slot_id id, unsigned position, slot_id target)
{
        relaxed_store(link_at(segment, id, position), slot_id_index(target));
        relaxed_store(&slot_at(segment, target)->witness, slot_id_index(id));
}

uint32_t link_get(const struct segment *segment, slot_id id, unsigned position)
{
        return atomic_load(link_at(segment, id, position));
}

uint32_t link_drop(struct segment *segment, slot_id id, unsigned position)
{
        uint32_t target = link_get(segment, id, position);

        if (target != 0) {
                atomic_store(link_at(segment, id, position), 0);
                CRASH_POINT("link-dropped");
        }
        return target;
}

#define BLOCK_SLOTS 32

typedef uint32_t link_vector __attribute__((vector_size(16), may_alias));
static_assert(offsetof(struct layout, links) % sizeof(link_vector) == 0, "vectors must be aligned");

/* Several links to a load, which C's atomics cannot say. Each is still read whole, and once. */
__attribute__((no_sanitize("thread"))) static bool block_links_to(const struct links *block, uint32_t index)
{
        const volatile link_vector *vectors = (const volatile link_vector *) block;
        link_vector equal = { 0 };

#pragma GCC unroll 16
        for (size_t i = 0; i < BLOCK_SLOTS * sizeof(*block) / sizeof(*vectors); i++)
                equal |= (link_vector) (vectors[i] == index);
        return equal[0] | equal[1] | equal[2] | equal[3];
}

static uint32_t link_between(const struct segment *segment, slot_id target, uint32_t i, uint32_t end)
{
        /* Orders the plain loads after the caller's mark, as atomic ones would be. */
        atomic_thread_fence(memory_order_seq_cst);

        while (i < end)
                if (i % BLOCK_SLOTS == 0 && end - i >= BLOCK_SLOTS &&
                    !block_links_to(&segment->at->links[i], slot_id_index(target)))
                        i += BLOCK_SLOTS;
                else if (link_exists(segment, i++, target))
                        return i - 1;
        return 0;
}

uint32_t link_next(const struct segment *segment, slot_id target, uint32_t after)
{
        return link_between(segment, target, after + 1, segment_n_slots(segment));
}

bool link_witnessed(const struct segment *segment, slot_id target)
{
        uint32_t witness = relaxed_load(&slot_at(segment, target)->witness);

        return witness != 0 && link_exists(segment, witness, target);
}

bool link_search(struct segment *segment, slot_id target)
{
        shared32 *witness = &slot_at(segment, target)->witness;
        uint32_t last = relaxed_load(witness), found;

        /* From the last witness on, so that removing all children in turn is one pass and not one each. */
        found = link_next(segment, target, last);
        if (found == 0 && last != 0)
                found = link_between(segment, target, 1, last + 1);

        relaxed_store(witness, found);
        return found != 0;
}
