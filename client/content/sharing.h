/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Which layers have which data files, for working out what removing some of them would free. It goes by inode
 * numbers, so it counts what is really shared. It lists each layer's data directory, and opens no file in it.
 */
#pragma once

#include "common/buffer.h"
#include "core/store.h"

struct counted_file {
        uint64_t inode;
        uint64_t bytes;
        uint32_t n_layers;
        uint32_t mark; /* for sharing_visit() */
};

/* Starts zeroed. */
struct sharing {
        struct buffer files;
        uint32_t *by_inode; /* a hash table of their indexes, plus 1 */
        size_t n_slots;
        uint32_t mark;
        uint64_t bytes;       /* of all files, each once */
        uint64_t named_bytes; /* the same, once for each name */
};

/* One layer's files, each once. */
struct layer_files {
        uint32_t *indexes; /* for free() */
        size_t n;
        uint64_t bytes;
};

void sharing_done(struct sharing *sharing);

/* A layer that has no data files, or whose files cannot be read, gets none. */
int sharing_add(struct sharing *sharing, const lamina_store *store, slot_id id, struct layer_files *ret);

static inline struct counted_file *sharing_file(const struct sharing *sharing, uint32_t index)
{
        return (struct counted_file *) sharing->files.data + index;
}

/* Begins a new round of sharing_visit(), which says whether a file is seen for the first time in it. */
static inline void sharing_begin_round(struct sharing *sharing)
{
        sharing->mark++;
}

static inline bool sharing_visit(const struct sharing *sharing, struct counted_file *file)
{
        return TAKE_VALUE(file->mark, sharing->mark) != sharing->mark;
}
