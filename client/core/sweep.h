/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A sweep visits all slots. A dead client leaves no list of what it had, which it could not have kept in step
 * anyway: the slots are the list. One sweep serves all the dead.
 */
#pragma once

#include "core/store.h"
#include "shm/client.h"

/* Clients that were known to be dead before the sweep began. */
struct dead_clients {
        client_token *tokens; /* by id, and 0 for any other client; NULL if there are none */
        client_id limit;
};

/* Whether there are dead clients, or somebody has asked for a sweep. */
bool sweep_is_needed(const lamina_store *store, const struct dead_clients *dead);

/* Buries each of the dead that no slot names any more, and leaves the others in `dead`. */
int sweep(lamina_store *store, struct dead_clients *dead);

/* The same for upkeep, which repeats no sweep that is under way or that would fail again. */
int sweep_if_useful(lamina_store *store, struct dead_clients *dead);
