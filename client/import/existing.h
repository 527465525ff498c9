/* SPDX-License-Identifier: Apache-2.0 */
/* Importing a layer that the store already has. */
#pragma once

#include "import/import.h"

/* Takes a handle on the layer with this ChainID, removed or not. -ENOENT sets no message. */
int existing_hold(lamina_store *store, const char *chain_id, lamina_layer **ret);

/* Gives a held layer what the request would have given a new one: name, pin, labels, flush. -EBADMSG if
 * damaged. */
int existing_keep(lamina_store *store, slot_id id, const struct import_request *request);

/* If the held layer `id` is damaged, gives it the files of the caller's finished, unpublished layer `fresh`.
 */
int existing_heal(lamina_store *store, slot_id id, slot_id fresh, bool fresh_is_flushed);
