/* SPDX-License-Identifier: Apache-2.0 */
/* Finding a free slot or cell, and growing the segment in place. Private to shm/. */
#pragma once

#include "shm/layout.h"

enum pool_kind {
        POOL_SLOTS,
        POOL_CELLS,
        POOL_CLIENTS,
};

typedef bool (*pool_claimer)(struct segment *segment, uint32_t index, uint32_t argument);

/* Allocates memory behind a range of the mapping, so that a full tmpfs is an error and not SIGBUS. */
int pool_back(const struct segment *segment, const void *address, size_t size);

/*
 * Maps a range that is backed. A fault maps its neighbours too, but only those that were touched before. So
 * without this, each client would fault on each page by itself.
 */
void pool_touch(const void *address, size_t size);

/* Makes `index` usable. -ENOSPC if tmpfs is full, -EOVERFLOW at the layout's limit. */
int pool_grow(struct segment *segment, enum pool_kind kind, uint32_t index);

/* Offers free slots or cells to `claim` until it takes one, and returns that index. */
int pool_claim(struct segment *segment, enum pool_kind kind, pool_claimer claim, uint32_t argument);

/* Makes a slot or cell that was just freed this client's next choice. */
void pool_recycle(struct segment *segment, enum pool_kind kind, uint32_t index);
