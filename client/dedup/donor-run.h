/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One file of the donor index: donors sorted by key, a tag of two bytes for each, and where each range of
 * keys starts. A key that the run lacks costs one read among the tags, which are a tenth of the file and so
 * are soon in the cache. A run never changes once it has a name. These set no error message.
 */
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/buffer.h"

#define RUN_BATCH 128

/* Data file `number` of `layer` may have content with this key. */
struct donor {
        uint64_t key;
        uint64_t layer;
        uint32_t number;
} __attribute__((packed));

/* By key, and then the newest layer first. For qsort(). */
int donor_compare(const void *a, const void *b);

struct run {
        char name[32];
        int fd;
        uint32_t n_donors;
        uint32_t n_ranges;
        uint32_t *starts;
        _Atomic uint64_t n_seeks;
};

/* -EBADMSG if it is torn. `run` can be closed whatever the result. */
int run_open(int dir_fd, const char *name, struct run *run);
void run_close(struct run *run);

struct run_cursor {
        const struct run *run;
        uint32_t next, end; /* what has yet to be read */
        unsigned used, n;
        struct donor batch[RUN_BATCH];
};

void run_seek_all(const struct run *run, struct run_cursor *cursor);

/* To the few donors among which are all with this key. */
void run_seek(struct run *run, uint64_t key, struct run_cursor *cursor);

/* The donor at the cursor, or NULL at the end, which an unreadable part also is. `used++` moves on. */
const struct donor *run_peek(struct run_cursor *cursor);

struct run_writer {
        int fd;
        uint32_t n_donors, n_ranges;
        struct buffer batch, tags, starts;
};

/* For at most `n_donors`, to be added in order. `writer` can be freed whatever the result. */
int run_writer_begin(int dir_fd, uint64_t n_donors, struct run_writer *writer);
int run_writer_add(struct run_writer *writer, const struct donor *donor);

int run_writer_end(struct run_writer *writer, bool flush);

/* Gives it a name, in place of any run that has it, unless it is empty. */
int run_writer_name(const struct run_writer *writer, int dir_fd, const char *name);
void run_writer_free(struct run_writer *writer);
