/* SPDX-License-Identifier: Apache-2.0 */
#include "shm/landmark.h"

#include "shm/slot-word.h"

void landmark_set(struct segment *segment, slot_id id, bool is_landmark)
{
        shared64 *word = &segment->at->landmarks[slot_id_index(id) / 64];
        uint64_t bit = UINT64_C(1) << slot_id_index(id) % 64;

        /* Ordinary slots write nothing here, and so do not contend for the line. */
        if (((atomic_load(word) & bit) != 0) != is_landmark)
                atomic_fetch_xor(word, bit);
}

uint32_t landmark_next(const struct segment *segment, uint32_t first)
{
        for (uint32_t i = first, n = segment_n_slots(segment); i < n; i = (i | 63) + 1) {
                uint64_t bits = atomic_load(&segment->at->landmarks[i / 64]) >> i % 64;

                if (bits != 0)
                        return i + (uint32_t) __builtin_ctzll(bits);
        }
        return 0;
}
