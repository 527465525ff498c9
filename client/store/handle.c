/* SPDX-License-Identifier: Apache-2.0 */
#include "store/handle.h"

#include <inttypes.h>

#include "base/text.h"
#include "bus/remote.h"
#include "shm/client.h"
#include "store/resolve.h"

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

static void handle_free(lamina_layer *handle)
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

int lamina_release(lamina_layer *layer)
{
        NO_CANCEL();
        int r = 0;

        if (!layer)
                return 0;

        if (layer->store->forked)
                r = 0;
        else if (layer->store->remote)
                r = remote_release(layer);
        else {
                hold_drop(layer->hold);
                delete_if_unused(layer->store, layer->id);
        }

        handle_free(layer);
        return r;
}

void handle_releasep(lamina_layer **handle)
{
        if (*handle) {
                KEEP_ERROR();

                (void) lamina_release(TAKE_PTR(*handle));
        }
}

static int check_get(const lamina_store *store, lamina_layer **ret)
{
        return ret ? store_check(store) : error_set(-EINVAL, "the place for the handle is NULL");
}

int lamina_get(lamina_store *store, const char *ref, lamina_layer **ret)
{
        struct resolved found;
        NO_CANCEL();
        int r;

        r = check_get(store, ret);
        if (r < 0)
                return r;
        if (store->remote && ref)
                return remote_get(store, ref, 0, ret);

        /* What was found may be gone before we hold it. By then the ref is free, or stands for another. */
        do {
                r = resolve_layer(store, ref, &found);
                if (r < 0)
                        return r;
                r = handle_take(store, found.layer, found.image ? HOLD_HIDDEN : HOLD_VISIBLE, ret);
        } while (r == -ENOENT);

        return r < 0 ? error_prefix(r, "cannot get \"%s\"", ref) : 0;
}

int lamina_get_id(lamina_store *store, uint64_t id, lamina_layer **ret)
{
        struct entry entry;
        NO_CANCEL();
        int r;

        r = check_get(store, ret);
        if (r < 0)
                return r;
        if (store->remote)
                return remote_get(store, NULL, id, ret);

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
