/* SPDX-License-Identifier: Apache-2.0 */
/* Finishing or undoing what dead clients left. Any client may do it, and may itself die at it. */
#pragma once

#include "core/store.h"

/* If the entry's owner is known to be dead, takes its place until the entry is in order. */
int reap_owner(lamina_store *store, slot_id id);

/* The same, and then drops the holds of those known to be dead, and deletes the entry if nothing keeps it. */
int reap_slot(lamina_store *store, slot_id id);

/* Asks the kernel about all who own, hold or have mounted one entry, and cleans up after the dead ones. */
void reap_entry(lamina_store *store, slot_id id);

/* Looks for dead clients, among a few at a time. Mostly costs only a look at the clock. */
void reap_now_and_then(lamina_store *store);

/* The same, but it asks the clock only among hundreds of clients. */
void reap_on_opening(lamina_store *store);

/* Gives up an entry that we own and cannot put in order now, or with 0 just asks for a sweep. */
void reap_later(lamina_store *store, slot_id id);
