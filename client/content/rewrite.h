/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Giving an imported layer one of its forms anew, by importing its tar once more. Converting, unpacking and
 * healing all come to this. The files are made under an entry of their own, and moved in when they are
 * durable, so a kill leaves nothing half made. All of these are for the layer's owner.
 */
#pragma once

#include "core/entry.h"

struct rewrite {
        slot_id source; /* whose files give the tar: the layer itself, or a fresh copy */
        bool from_shared;
        bool to_shared;

        /* As in struct unpack_options. May be NULL. */
        int (*progress)(void *userdata, uint64_t done);
        void *userdata;
};

/* Leaves alone which form counts. */
int rewrite_layer(lamina_store *store, slot_id id, const struct rewrite *rewrite);

/* Exchanges the layer's directory form for that of `fresh`, an unpublished layer that has been flushed. */
int rewrite_take_tree(lamina_store *store, slot_id id, slot_id fresh);

/* The same for its spare record. */
int rewrite_take_spare_record(const lamina_store *store, slot_id id, slot_id fresh);

/* Sets and clears flags of its record, and brings its disk size up to date, in one step. */
int rewrite_record(lamina_store *store, slot_id id, uint32_t set, uint32_t clear);
