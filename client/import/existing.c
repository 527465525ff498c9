/* SPDX-License-Identifier: Apache-2.0 */
#include "import/existing.h"

#include <string.h>

#include "content/content.h"
#include "content/unflushed.h"
#include "core/entry.h"
#include "core/event.h"
#include "core/handle.h"
#include "core/heartbeat.h"
#include "core/last-use.h"
#include "records/labels.h"
#include "shm/crash.h"

int existing_hold(lamina_store *store, const char *chain_id, lamina_layer **ret)
{
        struct entry entry;
        int r = entry_find(store, SPACE_CHAIN, NULL, chain_id, &entry);

        return r < 0 ? r : handle_take(store, entry.view.id, HOLD_HIDDEN, ret);
}

static int keep_owned(lamina_store *store, slot_id id, const struct import_request *request)
{
        _cleanup_free_ void *merged = NULL;
        struct bytes labels;
        unsigned flags;
        ENTRY(entry);
        int r;

        r = entry_load(store, id, &entry);
        if (r >= 0)
                r = labels_merge(entry.record.labels, request->labels, request->n_labels, &merged,
                                 &labels.size);
        if (r < 0)
                return r;

        flags = (entry.view.flags & ~SLOT_HIDDEN) |
                (request->flags & LAMINA_IMPORT_EPHEMERAL ? 0 : SLOT_PINNED);
        if (flags == entry.view.flags && labels.size == entry.record.labels.size &&
            (labels.size == 0 || memcmp(merged, entry.record.labels.data, labels.size) == 0))
                return 0;

        labels.data = merged;
        entry.record.labels = labels;
        r = entry_update(store, id, &entry.record, flags);
        if (r < 0)
                return r;

        if (entry_shows(&entry))
                event_emit(store, LAMINA_EVENT_CHANGED, id, &entry.record);
        else
                event_layer_added(store, id, &entry.record);
        return 0;
}

int existing_keep(lamina_store *store, slot_id id, const struct import_request *request)
{
        struct entry entry;
        int r;

        r = entry_peek(store, id, &entry);
        if (r >= 0 && ((entry.record.flags & RECORD_DAMAGED) || !content_is_present(store, id)))
                return error_set(-EBADMSG, "the stored layer %s is damaged", entry.record.name);

        if (r >= 0)
                r = request->flags & LAMINA_IMPORT_NO_SYNC ? unflushed_verify(store, id)
                                                           : unflushed_sync(store, id);
        if (r >= 0)
                r = entry_begin(store, id, OPERATION_UPDATE);
        if (r < 0)
                return r;

        last_use_touch(store, id, true);
        r = keep_owned(store, id, request);
        entry_end(store, id);
        return r;
}

static int examine(lamina_store *store, slot_id id)
{
        struct entry entry;

        return entry_peek(store, id, &entry)
                       ?: (entry.record.flags & RECORD_DAMAGED ? -EBADMSG : content_verify(store, id));
}

static int heal_owned(lamina_store *store, slot_id id, slot_id fresh, bool fresh_is_flushed)
{
        HEARTBEAT(store, id);

        /* Another import may have healed it meanwhile, and its caller is then using the files. */
        const int r = examine(store, id);

        if (r != -EBADMSG)
                return r;

        /* Marked first, so that a kill between the swaps leaves it for the next import to heal. */
        return content_set_flags(store, id, RECORD_DAMAGED, 0)
                       ?: content_replace(store, id, fresh, fresh_is_flushed)
                       ?: content_set_flags(store, id, 0, RECORD_DAMAGED | RECORD_UNVERIFIED);
}

int existing_heal(lamina_store *store, slot_id id, slot_id fresh, bool fresh_is_flushed)
{
        int r = examine(store, id);

        if (r != -EBADMSG)
                return r;
        CRASH_POINT("heal-wanted");

        r = entry_begin(store, id, OPERATION_IMPORT);
        if (r < 0)
                return r;

        r = heal_owned(store, id, fresh, fresh_is_flushed);
        entry_end(store, id);
        if (r >= 0)
                content_clear_healed(store);
        return r;
}
