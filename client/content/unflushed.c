/* SPDX-License-Identifier: Apache-2.0 */
#include "content/unflushed.h"

#include "content/content.h"
#include "core/entry.h"
#include "core/heartbeat.h"

static int settle_owned(lamina_store *store, slot_id id, uint32_t doubt)
{
        struct entry entry;
        int r;

        r = entry_peek(store, id, &entry);
        if (r < 0 || !(entry.record.flags & doubt))
                return r;

        HEARTBEAT(store, id);
        if (entry.record.flags & RECORD_UNVERIFIED) {
                r = entry.record.flags & RECORD_DAMAGED
                            ? error_set(-EBADMSG, "its files differ from its DiffID")
                            : content_verify(store, id);
                if (r == -EBADMSG) {
                        r = error_prefix(
                                r,
                                "the layer %s, imported without a flush, did not survive (import it again)",
                                entry.record.name);
                        KEEP_ERROR();
                        (void) content_set_flags(store, id, RECORD_DAMAGED, 0);
                }
        }
        if (r >= 0 && (doubt & RECORD_UNSYNCED))
                r = content_flush(store, &entry);

        return r < 0 ? r : content_set_flags(store, id, 0, doubt);
}

/* From the lowest up, so that the layers that are flushed stay a stack's bottom. */
static int settle(lamina_store *store, slot_id top, uint32_t doubt)
{
        for (;;) {
                slot_id lowest = 0;
                struct entry entry;
                int r;

                for (slot_id id = top;
                     entry_peek(store, id, &entry) >= 0 && (entry.record.flags & RECORD_UNSYNCED);
                     id = entry.record.parent)
                        if (entry.record.flags & doubt)
                                lowest = id;
                if (lowest == 0)
                        return 0;

                r = entry_begin(store, lowest, store->read_only ? OPERATION_CHECK : OPERATION_FLUSH);
                if (r < 0)
                        return r;

                r = settle_owned(store, lowest, doubt);
                entry_end(store, lowest);
                if (r < 0)
                        return r;
        }
}

int unflushed_verify(lamina_store *store, slot_id id)
{
        return settle(store, id, RECORD_UNVERIFIED);
}

int unflushed_sync(lamina_store *store, slot_id id)
{
        return settle(store, id, RECORD_UNVERIFIED | RECORD_UNSYNCED);
}
