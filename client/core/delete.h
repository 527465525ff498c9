/* SPDX-License-Identifier: Apache-2.0 */
/* Deleting an entry that nothing keeps. Every step may be repeated, so a deleter may die at any of them. */
#pragma once

#include "core/store.h"

enum delete_pace {
        DELETE_QUICKLY, /* leaves a large tree to this client's deleter thread */
        DELETE_LATER,   /* leaves any tree to it */
        DELETE_FULLY,
};

/* For the owner of a DYING entry. After a failure the entry is left for a later sweep. */
int delete_entry(lamina_store *store, slot_id id, enum delete_pace pace);

/* For whoever has just dropped something that kept an entry. These leave the error message as it is. */
void delete_if_unused(lamina_store *store, slot_id id);
void delete_if_unused_at(lamina_store *store, slot_id id, enum delete_pace pace);
void delete_index_if_unused(lamina_store *store, uint32_t index);

/* For an entry's owner: removes its overflow files, but for the one of the version that readers see. */
void delete_stale_overflow(lamina_store *store, slot_id id);
