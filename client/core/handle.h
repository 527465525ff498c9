/* SPDX-License-Identifier: Apache-2.0 */
/* Handles: the objects behind a client's holds. */
#pragma once

#include "core/store.h"

struct resolved;

#define _cleanup_handle_ _cleanup_(handle_releasep)

/* A handle that holds nothing yet, listed in the store. `chain_id` may be NULL. */
int handle_new(lamina_store *store, slot_id id, const char *chain_id, lamina_layer **ret);

/* Frees one that holds nothing in this process. */
void handle_free(lamina_layer *handle);

/* Takes a hold on any entry, once no removal of it is under way. -ENOENT sets no message. */
int handle_take(lamina_store *store, slot_id id, enum hold_mode mode, lamina_layer **ret);

/* The same for a layer that a user names. */
int handle_get(lamina_store *store, const char *ref, lamina_layer **ret);
int handle_get_id(lamina_store *store, slot_id id, lamina_layer **ret);

/*
 * For a caller who has just held, or linked to, the layer that a ref led to. -ENOENT, with no message, if the
 * tag or the image on the way has been removed, perhaps as unused: the caller must then let go, and look
 * again.
 */
int handle_confirm_ref(lamina_store *store, const struct resolved *found);

/* Only for handles that these have given. The second leaves the error message as it is. */
void handle_release(lamina_layer *handle);
void handle_releasep(lamina_layer **handle);

/* Gives the handle to a caller who wants it, and otherwise leaves it to its clean-up. */
static inline int handle_give(lamina_layer **handle, lamina_layer **ret)
{
        if (ret)
                *ret = TAKE_PTR(*handle);
        return 0;
}

static inline int handle_check(const lamina_layer *handle)
{
        return handle ? store_check(handle->store) : error_set(-EINVAL, "the layer is NULL");
}
