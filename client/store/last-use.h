/* SPDX-License-Identifier: Apache-2.0 */
/* When each committed layer was last used. Only a hint for eviction, so it is written but never flushed. */
#pragma once

#include "store/store.h"

/* The caller keeps the layer alive. */
void last_use_touch(lamina_store *store, slot_id id, bool durable_too);

void last_use_restore(lamina_store *store);
