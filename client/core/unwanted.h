/* SPDX-License-Identifier: Apache-2.0 */
/*
 * An entry is unwanted if it has no pin, and all that still keeps it are dead clients and entries that are
 * unwanted or dying. It is as good as gone, so nothing may be refused because of it, whether or not an heir
 * has got to it yet.
 */
#pragma once

#include "core/store.h"

/*
 * For a caller who is about to refuse something because of the entry, and does not own it. If it is unwanted,
 * clears it away, or waits while another does. Returns 1 if it is gone or dying, and 0 if it stays.
 */
int unwanted_clear(lamina_store *store, slot_id id);
