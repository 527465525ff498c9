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

/* Waits out a removal. Its owner is about to delete what it has removed, and we must not revive that. */
static int add_hold(lamina_store *store, slot_id id, enum hold_mode mode, hold_t **ret)
{
        int r;

        while ((r = hold_add(store->segment, id, client_self(store->segment), mode, ret)) == -EBUSY) {
                r = entry_wait(store, id, store->timeout_usec, NULL, NULL);
                if (r < 0)
                        return r;
                delete_if_unused(store, id);
        }
        return r < 0 && r != -ENOENT ? store_segment_error(store, r) : r;
}

static int take(lamina_store *store, const struct entry *entry, enum hold_mode mode, lamina_layer **ret)
{
        slot_id id = entry->view.id;
        lamina_layer *handle;
        int r;

        r = handle_new(store, id, entry->record.space == SPACE_CHAIN ? entry->record.name : NULL, &handle);
        if (r < 0)
                return r;

        r = add_hold(store, id, mode, &handle->hold);
        if (r < 0) {
                handle_free(handle);
                return r;
        }

        *ret = handle;
        return 0;
}

int handle_take(lamina_store *store, slot_id id, enum hold_mode mode, lamina_layer **ret)
{
        struct entry entry;

        return entry_peek(store, id, &entry) ?: take(store, &entry, mode, ret);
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

static int outlast_removal(lamina_store *store, slot_id id, unsigned fatal_flags)
{
        struct slot_view view;
        int r = 0;

        while (r >= 0) {
                if (slot_peek(store->segment, slot_id_index(id), &view) < 0 || view.id != id ||
                    view.state != SLOT_READY || (view.flags & fatal_flags))
                        return -ENOENT;
                if (view.operation != OPERATION_REMOVE)
                        break;
                r = entry_wait(store, id, store->timeout_usec, NULL, NULL);
        }
        return r;
}

int handle_confirm_ref(lamina_store *store, const struct resolved *found)
{
        if (found->image == 0)
                return 0;

        /* We take the reference and then look; a remover becomes the owner and then looks for references. */
        atomic_thread_fence(memory_order_seq_cst);
        return (found->tag ? outlast_removal(store, found->tag, SLOT_HIDDEN) : 0)
                       ?: outlast_removal(store, found->image, 0);
}

int handle_get(lamina_store *store, const char *ref, lamina_layer **ret)
{
        struct resolved found;
        int r;

        /* What was found may be gone before we hold it. By then the ref is free, or stands for another. */
        do {
                _cleanup_handle_ lamina_layer *handle = NULL;

                r = resolve_layer(store, ref, &found);
                if (r < 0)
                        return r;

                r = take(store, &found.entry, found.image ? HOLD_HIDDEN : HOLD_VISIBLE, &handle)
                            ?: handle_confirm_ref(store, &found);
                if (r >= 0)
                        return handle_give(&handle, ret);
        } while (r == -ENOENT);

        return error_prefix(r, "cannot get \"%s\"", ref);
}

int handle_get_id(lamina_store *store, slot_id id, lamina_layer **ret)
{
        struct entry entry;
        int r;

        r = resolve_id(store, id, true, &entry);
        if (r < 0)
                return r;

        /* A removed layer that a child keeps is still part of that child's tree, and may be read. */
        r = take(store, &entry, HOLD_VISIBLE, ret);
        if (r == -ENOENT && !(entry.view.flags & SLOT_LEAF)) {
                r = outlast_removal(store, id, 0);
                delete_if_unused(store, id);
                if (r >= 0)
                        r = take(store, &entry, HOLD_HIDDEN, ret);
        }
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
