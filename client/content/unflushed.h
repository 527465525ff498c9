/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Layers that were imported without a flush. A layer that is flushed has only flushed layers below it, so
 * each of these costs one look where nothing is to be done. The caller keeps the layer alive, and owns none
 * below it.
 */
#pragma once

#include "core/store.h"

/* Verifies what a reboot has put in doubt, in the layer and below it. -EBADMSG if one is damaged. */
int unflushed_verify(lamina_store *store, slot_id id);

/* The same, and then flushes it all. */
int unflushed_sync(lamina_store *store, slot_id id);
