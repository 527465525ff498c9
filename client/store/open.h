/* SPDX-License-Identifier: Apache-2.0 */
/* Opening and closing a store. */
#pragma once

#include "core/store.h"

/* `given`, else $LAMINA_ROOT, else NULL. */
const char *store_named_root(const char *given);

/* Gives a store from store_new() its options and its path. `root` is NULL for the default one. */
int store_configure(lamina_store *store, const char *root, const struct lamina_store_options *options);

/* After a failure the store is as it was before, so that the service can be tried. */
int store_open_directly(lamina_store *store, uint64_t flags);

/* Writes nothing, and meets no other client. */
int store_open_for_rescue(lamina_store *store);

/* Does not attach. Returns a descriptor. */
int store_find_lost_segment(lamina_store *store);

/* Ends what the client has, as its death would, and detaches. The caller frees the store. */
void store_close_directly(lamina_store *store);
