/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Flushes a tree's filesystem on a thread while the tree is still being written, so that the disk works
 * beside the processors and not after them. This only saves time: the flush that counts comes at the end.
 */
#pragma once

#include <stdbool.h>

#include "base/tree.h"
#include "common/cleanup.h"

struct early_flush {
        int dir_fd; /* borrowed */
        pthread_t thread;
        bool started;
        uint64_t next_bytes; /* the usage at which to wake it again */
        int result;          /* the thread's, until it has been joined */

        pthread_mutex_t mutex;
        pthread_cond_t changed;
        struct tree_usage usage;
        bool due, ending;
};

void early_flush_init(struct early_flush *flush, int dir_fd);

/* Says how much has been written in all. A small tree never starts the thread. */
void early_flush_advance(struct early_flush *flush, const struct tree_usage *usage);

/* Waits for a flush that has begun. Gives the first failure of any, and sets no message. */
int early_flush_end(struct early_flush *flush);
