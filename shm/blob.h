/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A slot's data, in a chain of cells. Private to shm/.
 *
 * Data is never changed in place. A writer fills new cells and swaps the version word; a reader copies, and
 * starts again if that word has changed. So a writer that is stopped or dead holds up no reader.
 *
 *      63       32 31   9     8    7   0
 *      first cell   count   node   flags
 */
#pragma once

#include <sys/types.h>

#include "shm/layout.h"
#include "shm/slot.h"

#define VERSION_NODE UINT64_C(0x100) /* which of the slot's nodes carries this version's name */
#define VERSION_COUNT UINT64_C(0xfffffe00)

static inline uint32_t version_cell(uint64_t version)
{
        return version >> 32;
}

static inline unsigned version_flags(uint64_t version)
{
        return version & SLOT_FLAGS_MASK;
}

static inline unsigned version_node(uint64_t version)
{
        return (version & VERSION_NODE) != 0;
}

static inline uint64_t version_next(uint64_t version, uint32_t cell, unsigned flags)
{
        return (uint64_t) cell << 32 | ((version + 2 * VERSION_NODE) & VERSION_COUNT) |
               (version & VERSION_NODE) | flags;
}

/* Returns the index of a cell with no successor. */
int cell_claim(struct segment *segment, uint32_t owner);
void cell_free_chain(struct segment *segment, uint32_t first);

/* Frees all of `owner`'s cells that are not in the chain `keep`. */
void cell_free_strays(struct segment *segment, uint32_t owner, uint32_t keep);

/* Returns the first cell of a copy of `blob`. */
int blob_write(struct segment *segment, uint32_t owner, const void *blob);

/* Copies the start of the data that `*version` stands for, and returns its whole size. */
size_t blob_read(const struct segment *segment, const shared64 *version, uint64_t *ret_version, void *buffer,
                 size_t capacity);

/* Whether data of `size` bytes, whose start is in `buffer`, has this name. */
bool blob_has_key(const void *buffer, size_t size, const void *key, size_t key_size);

/* Stores a version, then frees the cells of the one before. */
void blob_replace(struct segment *segment, shared64 *version, uint64_t next);
