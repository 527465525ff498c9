/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The two forms of an imported layer, and which one a new layer gets.
 *
 *      directory   its tree, in `fs`
 *      shared      its tree as a metadata image in `shared`, and its files' contents in data/ID
 *
 * RECORD_SHARED says which form counts. The other may be there too: one that a conversion could not yet
 * delete, or a shared layer's tree, unpacked for whoever needs directories. Each is whole or absent.
 */
#pragma once

#include "core/entry.h"

static inline bool form_is_shared(const struct entry *layer)
{
        return layer->record.flags & RECORD_SHARED;
}

/* Whether the layer has files of this form, whichever form counts. */
bool form_exists(const lamina_store *store, slot_id id, bool shared);

/* Gives the incompatible features for a new superblock: of a new store, or of one that has lost its own. */
int form_initialise(const lamina_store *store, bool is_new, uint32_t *ret_features);

/* Changes the store's setting, and first makes the store fit for it. */
int form_set(lamina_store *store, uint64_t form);

/* Returns 1 if the store has ever been set to the shared form. */
int form_may_be_shared(const lamina_store *store);

/* Returns 1 if the store wants the shared form, and 0 for directories. */
int form_of_store(const lamina_store *store);

/*
 * The same for a new layer on the layer with this ChainID, which may be NULL, or still on its way. Where the
 * shared form could not be mounted, it is a directory.
 */
int form_choose(const lamina_store *store, const struct digest *parent_chain_id);
