/* SPDX-License-Identifier: Apache-2.0 */
/* When each committed layer was last used. Only a hint for eviction, so it is written but never flushed. */
#pragma once

#include "core/store.h"

/* For all of these, the caller keeps the layer alive. */
void last_use_touch(lamina_store *store, slot_id id, bool durable_too);

/*
 * A pull and the create that follows it are two processes, so no handle spans them. Each pull counts one
 * expected use of its top layer, before it lets go, and each create on that layer takes one off.
 */
void last_use_expect(lamina_store *store, slot_id id);
void last_use_fulfil(lamina_store *store, slot_id id);

/* Whether one has yet to come, if it is waited for no longer than `grace_usec`. */
bool last_use_is_expected(const lamina_store *store, slot_id id, uint64_t grace_usec);

void last_use_restore(lamina_store *store);
