/* SPDX-License-Identifier: Apache-2.0 */
#include "shm/blob.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

#include "shm/crash.h"
#include "shm/pool.h"

#define CELL_BYTES (CELL_WORDS * sizeof(uint64_t))

static bool claim(struct segment *segment, uint32_t index, uint32_t owner)
{
        uint32_t none = 0;

        return atomic_compare_exchange_strong(&segment->at->cells[index].owner, &none, owner);
}

int cell_claim(struct segment *segment, uint32_t owner)
{
        int index = pool_claim(segment, POOL_CELLS, claim, owner);

        if (index < 0)
                return index;

        /* Pairs with blob_read(): who sees what we write next also sees the cell's old version replaced. */
        atomic_thread_fence(memory_order_release);
        relaxed_store(&segment->at->cells[index].next, 0);
        CRASH_POINT("cell-claimed");
        return index;
}

void cell_free_chain(struct segment *segment, uint32_t first)
{
        while (first != 0) {
                const uint32_t index = first;
                struct cell *cell = &segment->at->cells[index];

                first = relaxed_load(&cell->next);
                CRASH_POINT("cell-freeing");
                atomic_store_explicit(&cell->owner, 0, memory_order_release);
                pool_recycle(segment, POOL_CELLS, index);
        }
}

void cell_free_strays(struct segment *segment, uint32_t owner, uint32_t keep)
{
        uint32_t capacity = atomic_load(&segment->at->header.cells.capacity);
        struct cell *cells = segment->at->cells;
        uint32_t expected = keep;

        for (uint32_t i = 1; i < capacity; i++) {
                uint32_t kept;

                if (relaxed_load(&cells[i].owner) != owner)
                        continue;

                /* A chain mostly runs upwards, which spares walking it for each of its cells. */
                kept = i == expected ? i : keep;
                while (kept != 0 && kept != i)
                        kept = relaxed_load(&cells[kept].next);

                if (kept == 0)
                        atomic_store(&cells[i].owner, 0);
                else
                        expected = relaxed_load(&cells[i].next);
        }
}

int blob_write(struct segment *segment, uint32_t owner, const void *blob)
{
        struct cell *previous = NULL;
        struct blob_header header;
        int first = 0;

        memcpy(&header, blob, sizeof(header));

        for (size_t done = 0, size = le32toh(header.size); done < size; done += CELL_BYTES) {
                uint64_t words[CELL_WORDS] = { 0 };
                int index = cell_claim(segment, owner);

                if (index < 0) {
                        cell_free_chain(segment, first);
                        return index;
                }

                if (previous)
                        relaxed_store(&previous->next, index);
                else
                        first = index;
                previous = &segment->at->cells[index];

                memcpy(words, (const char *) blob + done, MIN(CELL_BYTES, size - done));
                for (size_t i = 0; i < CELL_WORDS; i++)
                        relaxed_store(&previous->words[i], words[i]);
        }
        return first;
}

/* Word by word, since a writer may be storing them. */
static void copy_cell(const struct cell *cell, char *buffer, size_t size)
{
        size_t n_words = MIN(size / sizeof(uint64_t), CELL_WORDS);
        uint64_t word;

        for (size_t i = 0; i < n_words; i++) {
                word = relaxed_load(&cell->words[i]);
                memcpy(buffer + i * sizeof(word), &word, sizeof(word));
        }

        if (n_words < CELL_WORDS && size % sizeof(word) != 0) {
                word = relaxed_load(&cell->words[n_words]);
                for (size_t i = n_words * sizeof(word); i < size; i++, word = htole64(le64toh(word) >> 8))
                        buffer[i] = (char) le64toh(word);
        }
}

/* The cells may be reused under us, so nothing read here is trusted but for staying within bounds. */
static size_t copy(const struct segment *segment, uint32_t index, char *buffer, size_t capacity)
{
        uint32_t n_cells = atomic_load(&segment->at->header.cells.capacity);
        struct blob_header header;
        size_t size, done = 0, wanted;
        uint64_t word;

        if (index == 0 || index >= n_cells)
                return 0;

        __builtin_prefetch(&segment->at->cells[index].words[CELL_WORDS - 1]);
        word = relaxed_load(&segment->at->cells[index].words[0]);
        memcpy(&header, &word, sizeof(header));
        size = le32toh(header.size);
        wanted = MIN(size, capacity);

        while (done < wanted && index != 0 && index < n_cells) {
                const struct cell *cell = &segment->at->cells[index];

                copy_cell(cell, buffer + done, MIN(roundup(wanted, sizeof(word)), capacity) - done);
                done += CELL_BYTES;
                index = relaxed_load(&cell->next);
        }
        return size;
}

size_t blob_read(const struct segment *segment, const shared64 *version, uint64_t *ret_version, void *buffer,
                 size_t capacity)
{
        for (;;) {
                uint64_t seen = atomic_load(version);
                size_t size = copy(segment, version_cell(seen), buffer, capacity);

                atomic_thread_fence(memory_order_acquire);
                if (relaxed_load(version) == seen) {
                        *ret_version = seen;
                        return size;
                }
        }
}

bool blob_has_key(const void *buffer, size_t size, const void *key, size_t key_size)
{
        struct blob_header header;

        if (size < sizeof(header) + key_size)
                return false;

        memcpy(&header, buffer, sizeof(header));
        return le32toh(header.key_size) == key_size &&
               memcmp((const char *) buffer + sizeof(header), key, key_size) == 0;
}

void blob_replace(struct segment *segment, shared64 *version, uint64_t next)
{
        cell_free_chain(segment, version_cell(atomic_exchange(version, next)));
}
