/* SPDX-License-Identifier: Apache-2.0 */
#include "checkpoint/rollback.h"

#include "content/memory.h"
#include "content/reset.h"
#include "content/unflushed.h"
#include "core/event.h"
#include "core/features.h"
#include "core/handle.h"
#include "core/last-use.h"
#include "core/mount-entry.h"
#include "layer/base-image.h"
#include "shm/client.h"
#include "shm/link.h"
#include "shm/wait.h"

/* The handle on the image keeps it until the layer's record notes it, which then keeps its config. */
struct target {
        struct resolved found;
        struct base_note note;
        lamina_layer *top, *image;
};

static void target_done(struct target *target)
{
        handle_releasep(&target->image);
        handle_releasep(&target->top);
}

static int hold_target(lamina_store *store, const char *ref, struct target *target)
{
        const struct record *record = &target->found.entry.record;
        int r;

        do {
                target_done(target);
                r = resolve_layer(store, ref, &target->found);
                if (r < 0)
                        return r;

                target->note = base_image_choose(store, &target->found);
                r = handle_take(store, target->found.layer, target->found.image ? HOLD_HIDDEN : HOLD_VISIBLE,
                                &target->top);
                if (r >= 0 && target->note.image != 0)
                        r = handle_take(store, target->note.image, HOLD_HIDDEN, &target->image);
        } while (r == -ENOENT);
        if (r < 0)
                return r;

        if (record->kind != LAMINA_KIND_COMMITTED)
                return error_set(-EINVAL, "\"%s\" is neither an image nor committed (checkpoint it first)",
                                 record->name);
        if (record->flags & RECORD_ARRIVING)
                return error_set(-EINVAL, "\"%s\" is being streamed (name the image, once it is whole)",
                                 record->name);
        if (record->flags & RECORD_DAMAGED)
                return error_set(-EBADMSG, "\"%s\" is damaged (import it again)", record->name);
        if (record->depth > LAMINA_DEPTH_MAX)
                return error_set(-E2BIG, "\"%s\" has %u layers, and overlayfs stacks at most %d",
                                 record->name, record->depth, LAMINA_DEPTH_MAX);
        return 0;
}

static int check_layer(const struct entry *layer)
{
        if (!entry_shows(layer))
                return error_set(-ENOENT, "it has been removed");
        if (record_kind(&layer->record) != LAMINA_KIND_ACTIVE)
                return error_set(-EINVAL, "it is not a writable layer");
        return 0;
}

/* The first release would not notice, and would commit or export a part of the files as if it were all. */
static int check_other_handles(const lamina_store *store, slot_id id)
{
        struct hold_cursor cursor = { 0 };
        uint32_t holder;

        while (hold_next(store->segment, id, &cursor, &holder))
                if (holder != client_self(store->segment)) {
                        const int r = features_refuse_first_release(store);

                        return r < 0 ? error_prefix(r, "another client holds it") : 0;
                }
        return 0;
}

static int rollback_owned(lamina_store *store, slot_id id, const struct target *target)
{
        const unsigned spare = link_get(store->segment, id, 0) != 0;
        struct record record;
        ENTRY(mount);
        ENTRY(layer);
        int r;

        r = entry_load(store, id, &layer) ?: check_layer(&layer);
        if (r < 0)
                return r;
        if (mount_entry_next(store, id, &(struct hold_cursor){ 0 }, &mount))
                return error_set(-EBUSY, "it is mounted (end its jobs, and unmount it)");
        r = check_other_handles(store, id);

        /* Before the rollback is decided, since it could not be finished from here. */
        if (r >= 0 && (layer.record.flags & RECORD_MEMORY))
                r = memory_check_here(store, id);
        if (r < 0)
                return r;

        record = layer.record;
        record.parent = target->top->id;
        record.depth = target->found.entry.record.depth + 1;
        record.image = target->note.image;
        record.flags = (record.flags & ~(RECORD_SEVERAL_IMAGES | RECORD_NO_IMAGE)) | target->note.flags;
        record.updated_usec = clock_usec(CLOCK_REALTIME);
        record.rollbacks++;

        /* As a tag that moves, it links to both until the new record shows. */
        if (record.parent != layer.record.parent)
                r = entry_link(store, id, spare, record.parent, true);
        if (r >= 0)
                r = reset_layer(store, id, &record);

        /* Some failures come after the new record shows. */
        event_emit(store, LAMINA_EVENT_CHANGED, id, &record);
        if (r < 0) {
                /* The disk may name the new parent, so entry_end() drops that link only after undoing this.
                 */
                entry_mark(store, id, MARK_WRITING, 0);
                return r;
        }

        last_use_touch(store, record.parent, true);
        if (record.parent != layer.record.parent && !(entry_marks(store, id) & MARK_WRITING))
                entry_unlink(store, id, !spare);
        return 0;
}

int rollback_layer(lamina_layer *layer, const char *ref)
{
        _cleanup_(target_done) struct target target = { 0 };
        lamina_store *store = layer->store;
        struct entry entry;
        int r;

        r = resolve_id(store, layer->id, true, &entry) ?: check_layer(&entry) ?: hold_target(store, ref, &target);
        if (r != 0)
                return r;

        r = entry.record.flags & RECORD_VOLATILE ? unflushed_verify(store, target.top->id)
                                                 : unflushed_sync(store, target.top->id);
        if (r >= 0)
                r = mount_entry_reap(store, layer->id) ?: entry_begin(store, layer->id, OPERATION_UPDATE);
        if (r < 0)
                return r;

        r = rollback_owned(store, layer->id, &target);
        entry_end(store, layer->id);
        return r;
}
