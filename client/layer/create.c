/* SPDX-License-Identifier: Apache-2.0 */
#include "layer/create.h"

#include <inttypes.h>

#include "content/init-layer.h"
#include "content/memory.h"
#include "content/size-limit.h"
#include "content/unflushed.h"
#include "content/upper.h"
#include "core/event.h"
#include "core/handle.h"
#include "core/kept-config.h"
#include "core/last-use.h"
#include "core/reap.h"
#include "core/resolve.h"
#include "layer/base-image.h"
#include "records/labels.h"
#include "shm/client.h"
#include "shm/wait.h"

static int find_parent(const lamina_store *store, const struct new_layer *layer, struct resolved *ret)
{
        int r;

        ret->image = 0;
        ret->layer = layer->parent_id;
        if (layer->parent)
                r = resolve(store, layer->parent, ret);
        else
                r = layer->parent_id ? resolve_id(store, layer->parent_id, false, &ret->entry) : 0;
        if (r < 0)
                return error_prefix(r, "unknown parent");
        if (ret->layer == 0)
                return 0;

        if (ret->entry.record.kind != LAMINA_KIND_COMMITTED)
                return error_set(-EINVAL, "its parent \"%s\" is %s, not committed (commit it first)",
                                 ret->entry.record.name,
                                 lamina_kind_name(ret->entry.record.kind) ?: "unknown");
        if ((ret->entry.record.flags & RECORD_ARRIVING) && !(layer->record.flags & RECORD_VOLATILE))
                return error_set(-EINVAL, "its parent is being streamed, and takes only volatile layers");
        if (ret->entry.record.flags & RECORD_DAMAGED)
                return error_set(-EBADMSG, "its parent \"%s\" is damaged (import it again)",
                                 ret->entry.record.name);
        return 0;
}

/* Links first and then looks, as kept-config.h requires. -ENOENT, with no message, if the image has gone. */
static int link_with_image(lamina_store *store, slot_id id, const struct resolved *parent,
                           struct record *record)
{
        const struct base_note note = record->kind == LAMINA_KIND_COMMITTED
                                              ? (struct base_note){ 0 }
                                              : base_image_choose(store, parent);
        struct slot_view image;
        int r;

        r = parent->layer != 0 ? entry_link(store, id, LINK_PARENT, parent->layer, parent->image != 0) : 0;
        if (r < 0)
                return r;

        r = handle_confirm_ref(store, parent);
        if (r >= 0 && note.image != 0 &&
            (slot_peek(store->segment, slot_id_index(note.image), &image) < 0 || image.id != note.image ||
             image.state != SLOT_READY))
                r = -ENOENT;
        if (r < 0) {
                entry_unlink(store, id, LINK_PARENT);
                return r;
        }

        record->image = note.image;
        record->flags |= note.flags;
        return 0;
}

/* A parent that goes between being found and being linked has left its ref free, or to a successor. */
static int link_parent(lamina_store *store, slot_id id, struct new_layer *layer)
{
        struct resolved parent;
        int r;

        layer->record.depth = 1;
        do {
                r = find_parent(store, layer, &parent);
                if (r < 0)
                        return r;
                r = link_with_image(store, id, &parent, &layer->record);
        } while (r == -ENOENT);
        if (r < 0 || parent.layer == 0)
                return r;

        layer->record.parent = parent.layer;
        layer->record.depth = parent.entry.record.depth + 1;
        if (parent.entry.record.depth > LAMINA_DEPTH_MAX)
                return error_set(-E2BIG, "its parent has %u layers, and overlayfs stacks at most %d",
                                 parent.entry.record.depth, LAMINA_DEPTH_MAX);

        last_use_touch(store, parent.layer, true);
        last_use_fulfil(store, parent.layer);
        if (!(parent.entry.record.flags & RECORD_UNSYNCED))
                return 0;
        return layer->record.flags & RECORD_VOLATILE ? unflushed_verify(store, parent.layer)
                                                     : unflushed_sync(store, parent.layer);
}

static int link_source(lamina_store *store, slot_id id, slot_id source)
{
        int r = entry_link(store, id, LINK_SOURCE, source, false);

        if (r == -ENOENT || r == -EINVAL)
                return error_set(r, "no committed layer has the id %" PRIu64, source);
        if (r < 0)
                return r;

        last_use_touch(store, source, true);
        return unflushed_sync(store, source);
}

static int refuse_taken(const lamina_store *store, slot_id rival)
{
        struct entry entry;

        if (entry_peek(store, rival, &entry) >= 0 && entry_type(&entry) == RECORD_TAG)
                return error_set(-EEXIST, "a tag of that name already exists");
        return error_set(-EEXIST, "a layer of that name already exists");
}

static int build(lamina_store *store, slot_id id, struct new_layer *layer, lamina_layer **ret)
{
        slot_id rival = 0;
        int r;

        r = link_parent(store, id, layer);
        if (r >= 0 && layer->record.source)
                r = link_source(store, id, layer->record.source);
        if (r < 0)
                return r;

        r = entry_name(store, id, &layer->record, RECORD_LAYER | layer->slot_flags, &rival);
        if (r < 0)
                return r == -EEXIST ? refuse_taken(store, rival) : r;

        if (layer->record.image != 0 && layer->record.parent == 0)
                r = kept_config_adopt(store, id, layer->record.image);
        if (r >= 0 && layer->n_init_files > 0)
                r = init_layer_write(store, id, &layer->record, layer->init_files, layer->n_init_files);
        if (r >= 0 && layer->record.size_limit)
                r = upper_create_filesystem(store, id, &layer->record);
        if (r >= 0)
                r = entry_save(store, id);
        if (r >= 0 && ret)
                r = handle_take(store, id, HOLD_AS_OWNER, ret);
        return r;
}

int layer_add(lamina_store *store, struct new_layer *layer, lamina_layer **ret)
{
        struct record *record = &layer->record;
        _cleanup_free_ void *labels = NULL;
        slot_id id;
        int r;

        r = name_check(record->name);
        if (r >= 0)
                r = name_check_hides_no_tag(store, record->name);
        if (r >= 0 && layer->n_labels > 0)
                r = labels_merge((struct bytes){ 0 }, layer->labels, layer->n_labels, &labels,
                                 &record->labels.size);
        if (r < 0)
                return r;

        record->labels.data = labels;
        record->space = SPACE_NAME;
        record->keyspace = store->keyspace;
        record->created_usec = clock_usec(CLOCK_REALTIME);

        reap_now_and_then(store);

        r = entry_reserve(store, OPERATION_CREATE, &id);
        if (r < 0)
                return r;

        r = build(store, id, layer, ret);
        if (r < 0) {
                entry_discard(store, id);
                return r;
        }

        entry_publish(store, id);
        event_layer_added(store, id, record);
        client_count(store->segment, COUNTER_CREATES, 1);
        entry_end(store, id);
        return 0;
}

int create_layer(lamina_store *store, const char *name, const char *parent,
                 const struct lamina_create_options *options, lamina_layer **ret)
{
        bool is_view = options->flags & LAMINA_CREATE_VIEW;
        struct new_layer layer = {
                .record.name = name,
                .record.kind = is_view ? LAMINA_KIND_VIEW : LAMINA_KIND_ACTIVE,
                .record.size_limit = options->size_limit,
                .slot_flags = SLOT_LEAF | (options->flags & LAMINA_CREATE_EPHEMERAL ? 0 : SLOT_PINNED),
                .parent = parent,
                .parent_id = options->parent_id,
                .labels = options->labels,
                .n_labels = options->n_labels,
                .init_files = options->init_files,
                .n_init_files = options->n_init_files,
        };
        int r;

        if (options->size_limit != 0 && is_view)
                return error_set(-EINVAL, "a view is read-only, and takes no size limit");
        if ((options->flags & LAMINA_CREATE_MEMORY) && is_view)
                return error_set(-EINVAL, "a view is read-only, and has nothing to keep in memory");

        if (options->flags & LAMINA_CREATE_MEMORY) {
                layer.record.flags |= RECORD_MEMORY | RECORD_VOLATILE;
                r = memory_choose_limit(&layer.record.size_limit);
        } else
                r = options->size_limit != 0 ? size_limit_check(options->size_limit) : 0;
        if (r < 0)
                return r;

        /* No handle outlives a reboot, so an ephemeral layer has nothing to flush either. */
        if (options->flags & (LAMINA_CREATE_VOLATILE | LAMINA_CREATE_EPHEMERAL))
                layer.record.flags |= RECORD_VOLATILE;
        if (options->n_init_files > 0)
                layer.record.flags |= RECORD_HAS_INIT;

        return layer_add(store, &layer, ret);
}
