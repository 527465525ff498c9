/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The table of records. A slot's sectors and tombstones are written only by its owner, in place, so writers
 * share nothing but the flush, and removing needs no free space.
 */
#pragma once

#include "records/format.h"
#include "records/record.h"
#include "shm/flush.h"

struct table {
        int root_fd; /* borrowed */
        int fd;
        struct segment *segment;
        _Atomic uint64_t *size; /* shared: the file is known to be at least this long */
        struct flusher flusher;
        bool read_only; /* writes are passed over, so that a segment can be built all the same */
};

/* One version of a slot's record. Without a blob, a tombstone, of which only the id counts. */
struct table_row {
        slot_id id;
        uint32_t sequence;
        unsigned flags;
        struct bytes blob;
};

/* How to write. With none of the first two, one copy is flushed before the other is touched. */
#define TABLE_UNFLUSHED 0x1
#define TABLE_AT_ONCE 0x2 /* both copies in one flush, where no earlier version need survive */
#define TABLE_MENDING 0x4 /* also take back a record's tombstone, or clear the sectors under a tombstone */
#define TABLE_WHAT_DIFFERS                                                                                   \
        0x8 /* leave each copy alone that is right already, so that no power cut can tear it */

/* Makes the file, with `superblock`, whole or not at all. */
int table_create(int root_fd, struct superblock *superblock);

/* Makes room for a slot's sectors, so that writing them cannot fail for lack of space. */
int table_reserve(struct table *table, slot_id id);

/*
 * Takes that room again where a copy or a restore has made holes of it, as far as the disk allows. Nobody
 * else may be writing the table.
 */
void table_fill_holes(struct table *table);

int table_write(struct table *table, const struct table_row *row, unsigned how);

static inline bool table_overflows(struct bytes blob)
{
        return blob.size > sizeof(((struct sector *) NULL)->data);
}

enum table_finding {
        TABLE_UNUSED,     /* all zeros */
        TABLE_SOUND,      /* both copies are the same */
        TABLE_ONE_COPY,   /* the other is damaged or older, and should be mended */
        TABLE_DOUBTFUL,   /* a record, but with both tombstones damaged, so it may have been removed */
        TABLE_UNREADABLE, /* neither can be used; `row` has only what a sector with a lost file still says */
};

typedef int (*table_visitor)(void *userdata, uint32_t index, enum table_finding finding,
                             const struct table_row *row);

/* Reads the slots from `first` to below `end`, or to the end of the file. Live records are known to decode.
 */
int table_scan(const struct table *table, uint32_t first, uint32_t end, table_visitor visit, void *userdata);
