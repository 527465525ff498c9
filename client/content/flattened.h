/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The one image through which a chain of shared layers is mounted. It lies with the chain's top layer, and is
 * made by the first mount. It is a cache: whole or absent, and made again if it is deleted.
 */
#pragma once

#include "core/store.h"
#include "unpack/unpack.h"

/*
 * Returns a descriptor of the image of `trees`, which are the metadata images of `top` and all below it. On a
 * full disk it is one in memory. The caller owns the layer `owned`, whose waiters get signs of life.
 */
int flattened_open(lamina_store *store, slot_id owned, slot_id top, const struct lower_trees *trees);

/* Examines the file that flattened_open() would open, if it exists. */
bool flattened_stat(const lamina_store *store, slot_id top, const struct lower_trees *trees,
                    struct stat *ret);

/* The disk that it takes now. */
uint64_t flattened_size(const lamina_store *store, slot_id top);

/* -EBADMSG if it exists and is damaged. */
int flattened_verify(const lamina_store *store, slot_id top);
int flattened_delete(const lamina_store *store, slot_id top);
