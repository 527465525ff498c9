/* SPDX-License-Identifier: Apache-2.0 */
#include "core/handle.h"

#include <inttypes.h>

#include "base/text.h"
#include "core/resolve.h"
#include "shm/client.h"

int handle_new(lamina_store *store, slot_id id, const char *chain_id, lamina_layer **ret)
{
        lamina_layer *handle = calloc(1, sizeof(*handle));

        if (!handle)
                return error_oom();

        handle->store = store;
        handle->id = id;
        text_copy(handle->chain_id, sizeof(handle->chain_id), chain_id ?: "");

        pthread_mutex_lock(&store->mutex);
        LIST_INSERT_HEAD(&store->handles, handle, siblings);
        pthread_mutex_unlock(&store->mutex);

        *ret = handle;
        return 0;
}

void handle_free(lamina_layer *handle)
{
        pthread_mutex_lock(&handle->store->mutex);
        LIST_REMOVE(handle, siblings);
        pthread_mutex_unlock(&handle->store->mutex);
        free(handle);
}

int handle_take(lamina_store *store, slot_id id, enum hold_mode mode, lamina_layer **ret)
{
        lamina_layer *handle;
        struct entry entry;
        int r;

        r = entry_peek(store, id, &entry);
        if (r >= 0)
                r = handle_new(store, id, entry.record.space == SPACE_CHAIN ? entry.record.name : NULL,
                               &handle);
        if (r < 0)
                return r;

        r = hold_add(store->segment, id, client_self(store->segment), mode, &handle->hold);
        if (r < 0) {
                handle_free(handle);
                return r == -ENOENT ? r : store_segment_error(store, r);
        }

        *ret = handle;
        return 0;
}

void handle_release(lamina_layer *handle)
{
        if (!handle->store->forked) {
                hold_drop(handle->hold);
                delete_if_unused(handle->store, handle->id);
        }
        handle_free(handle);
}

void handle_releasep(lamina_layer **handle)
{
        if (*handle) {
                KEEP_ERROR();

                handle_release(TAKE_PTR(*handle));
        }
}

int handle_get(lamina_store *store, const char *ref, lamina_layer **ret)
{
        struct resolved found;
        int r;

        /* What was found may be gone before we hold it. By then the ref is free, or stands for another. */
        do {
                r = resolve_layer(store, ref, &found);
                if (r < 0)
                        return r;
                r = handle_take(store, found.layer, found.image ? HOLD_HIDDEN : HOLD_VISIBLE, ret);
        } while (r == -ENOENT);

        return r < 0 ? error_prefix(r, "cannot get \"%s\"", ref) : 0;
}

int handle_get_id(lamina_store *store, slot_id id, lamina_layer **ret)
{
        struct entry entry;
        int r;

        /* A removed layer that a child keeps is still part of that child's tree, and may be read. */
        r = resolve_id(store, id, true, &entry);
        if (r < 0)
                return r;

        r = handle_take(store, id, entry.view.flags & SLOT_LEAF ? HOLD_VISIBLE : HOLD_HIDDEN, ret);
        return r == -ENOENT ? error_set(r, "no layer has the id %" PRIu64, id) : r;
}

uint64_t lamina_layer_id(const lamina_layer *layer)
{
        return layer ? layer->id : 0;
}

const char *lamina_layer_chain_id(const lamina_layer *layer)
{
        return layer && layer->chain_id[0] ? layer->chain_id : NULL;
}
