/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What a layer's last checkpoint saw of each file. A stamp is a hash of a path and of what stat() says of it.
 * If a file still has a stamp that is trusted, that checkpoint has the file as it is now.
 *
 * The stamps are a cache, in a file that is never flushed. Without them the next checkpoint compares every
 * file, and is as right and nearly as small.
 */
#pragma once

#include <sys/stat.h>

#include "core/entry.h"

struct stamp {
        uint64_t high;
        uint64_t low; /* its lowest bit is no part of the hash; see stamp_doubted() */
};

enum stamp_state {
        STAMP_UNKNOWN,
        STAMP_DOUBTED, /* the file may have changed in a way that stat() does not show */
        STAMP_TRUSTED,
};

/* `directory` is the result for the directory that has `name`, and zeros for the root. */
struct stamp stamp_path(struct stamp directory, const char *name);
struct stamp stamp_file(struct stamp path, const struct stat *st);

static inline bool stamp_equal(struct stamp a, struct stamp b)
{
        return a.high == b.high && (a.low | 1) == (b.low | 1);
}

static inline struct stamp stamp_doubted(struct stamp stamp)
{
        return (struct stamp){ stamp.high, stamp.low | 1 };
}

/* Starts zeroed, which is an empty set. */
struct stamps {
        slot_id top; /* of the checkpoint that they belong to */
        struct stamp *table;
        size_t capacity;
};

/* Leaves them empty if the layer has none that can be used. */
void stamps_load(const lamina_store *store, const struct entry *layer, struct stamps *stamps);
void stamps_done(struct stamps *stamps);

enum stamp_state stamps_find(const struct stamps *stamps, struct stamp stamp);

/* A failure only costs the next checkpoint time, so none is reported. */
void stamps_save(lamina_store *store, const struct entry *layer, slot_id top, const struct stamp *list,
                 size_t n);
