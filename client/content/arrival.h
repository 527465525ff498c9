/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The streams of this process, as its store and its mounts know them. Those of one image share a gate, which
 * passes each miss to any of them, so a mount works for as long as one is open.
 */
#pragma once

#include "content/stack.h"
#include "core/directory.h"
#include "kernel/gate.h"

struct arrival {
        /* As a gate_fetch_fn. Gives -ECANCELED to leave the file to another. */
        int (*fetch)(struct arrival *arrival, slot_id layer, uint64_t number);
        void (*close)(struct arrival *arrival);

        /* Start as zeros, and are guarded by the store's mutex. */
        LIST_ENTRY(arrival) siblings;
        struct shared_gate *gate;
        unsigned n_fetches;
        bool retired;
};

/* From now on, closing the store closes it. */
void arrival_add(lamina_store *store, struct arrival *arrival);

/* From now on, it serves mounts above the arriving layer `top`. */
int arrival_open(lamina_store *store, struct arrival *arrival, slot_id top);

/* Waits for its calls of `fetch` to end. */
void arrival_remove(lamina_store *store, struct arrival *arrival);

void arrivals_close(lamina_store *store);

/* What an overlay's `more_data` is made of. */
struct arrival_trees {
        char fetch[GATE_PATH_SIZE], late[DIRECTORY_PATH_SIZE], fail[GATE_PATH_SIZE];
        const char *paths[4];
};

/*
 * Gives the data-only trees that a stack needs beyond the usual one, which for most is none. -ENODATA if it
 * has an arriving layer that this process does not stream.
 */
int arrival_find_trees(lamina_store *store, const struct stack *stack, struct arrival_trees *ret);
