/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Layers that were imported without a flush. A layer that is flushed has only flushed layers below it, so
 * each of these costs one look where nothing is to be done. The caller keeps the layer alive, and owns none
 * below it.
 */
#pragma once

#include "store/store.h"

/* Verifies what a reboot has put in doubt, in the layer and below it. -EBADMSG if one is damaged. */
int trust_verify(lamina_store *store, slot_id id);

/* The same, and then flushes it all. */
int trust_flush(lamina_store *store, slot_id id);

/* Compares an imported layer's files with its DiffID. -EBADMSG if they differ. Changes nothing. */
int trust_compare(lamina_store *store, slot_id id);

/* For a layer's owner: sets and clears flags of its record, and tells watchers. */
int trust_set_flags(lamina_store *store, slot_id id, uint32_t set, uint32_t clear);
