/* SPDX-License-Identifier: Apache-2.0 */
#include "shm/audit.h"

#include <errno.h>
#include <sys/param.h>

#include "shm/blob.h"
#include "shm/crash.h"
#include "shm/pool.h"
#include "shm/slot-word.h"
#include "shm/wait.h"

static bool has_data(const struct slot *slot)
{
        return version_cell(atomic_load(&slot->version)) != 0;
}

void audit_count_cells(const struct segment *segment, uint32_t first, uint32_t n, uint32_t *counts)
{
        uint32_t capacity = atomic_load(&segment->at->header.cells.capacity);

        for (uint32_t i = 1; i < capacity; i++) {
                uint32_t owner = relaxed_load(&segment->at->cells[i].owner), index = owner & ~CELL_OF_HOLDS;

                /* Cells for holds come and go without an owner, and are all freed with their slot. */
                if (owner != 0 && index - first < n &&
                    (owner == index || !has_data(&segment->at->slots[index])))
                        counts[index - first]++;
        }
}

bool audit_is_tidy(const struct segment *segment, uint32_t index, uint32_t n_cells)
{
        const struct slot *slot = &segment->at->slots[index];
        const struct links *links = &segment->at->links[index];
        uint64_t version;
        size_t size = blob_read(segment, &slot->version, &version, NULL, 0);

        if (n_cells != howmany(size, CELL_WORDS * sizeof(uint64_t)) || atomic_load(&slot->draft) != 0 ||
            atomic_load(&slot->nodes[!version_node(version)].hash) != 0)
                return false;

        return size != 0 || (atomic_load(&slot->nodes[version_node(version)].hash) == 0 &&
                             atomic_load(&links->to[0]) == 0 && atomic_load(&links->to[1]) == 0);
}

int audit_tidy(struct segment *segment, slot_id id)
{
        int r = slot_tidy(segment, id);

        if (r < 0)
                return r;

        slot_free_strays(segment, id);
        if (has_data(slot_at(segment, id)))
                return 0;

        cell_free_strays(segment, slot_id_index(id) | CELL_OF_HOLDS, 0);
        atomic_store(&segment->at->links[slot_id_index(id)].to[0], 0);
        atomic_store(&segment->at->links[slot_id_index(id)].to[1], 0);
        return slot_unname(segment, id);
}

int audit_reserve(struct segment *segment, uint32_t index, slot_id *ret)
{
        int r = pool_grow(segment, POOL_SLOTS, index);
        uint64_t word;
        slot_id id;

        if (r < 0)
                return r;

        word = atomic_load(&segment->at->slots[index].word);
        id = (MAX(slot_id_generation(word), segment_generation_floor(segment)) + 1) << SLOT_INDEX_BITS |
             index;
        if (word_state(word) != SLOT_FREE ||
            !atomic_compare_exchange_strong(&slot_at(segment, id)->word, &word,
                                            word_make(id, SLOT_RESERVED, segment->client, OPERATION_CHECK)))
                return -EBUSY;
        CRASH_POINT("audit-reserved");

        relaxed_store(&slot_at(segment, id)->since_msec, clock_msec());
        *ret = id;
        return 0;
}

/* Nothing has a name or an id that leads to it, so nobody waits. */
void audit_unreserve(struct segment *segment, slot_id id)
{
        CRASH_POINT("audit-unreserving");
        atomic_store(&slot_at(segment, id)->word, word_make(id, SLOT_FREE, 0, OPERATION_NONE));
}
