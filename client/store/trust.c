/* SPDX-License-Identifier: Apache-2.0 */
#include "store/trust.h"

#include "base/tree.h"
#include "store/directory.h"
#include "store/entry.h"
#include "store/event.h"

int trust_set_flags(lamina_store *store, slot_id id, uint32_t set, uint32_t clear)
{
        ENTRY(entry);
        int r;

        r = entry_load(store, id, &entry);
        if (r < 0 || ((entry.record.flags & ~clear) | set) == entry.record.flags)
                return r;

        entry.record.flags = (entry.record.flags & ~clear) | set;
        r = entry_update(store, id, &entry.record, entry.view.flags);
        if (r >= 0 && entry_shows(&entry))
                event_emit(store, LAMINA_EVENT_CHANGED, id, &entry.record);
        return r;
}

int trust_compare(lamina_store *store, slot_id id)
{
        _cleanup_close_ int fd = -EBADF;
        struct entry entry;
        int r;

        r = entry_peek(store, id, &entry);
        if (r < 0 || !entry.record.diff_id)
                return r;

        fd = directory_open_member(store, id, NULL);
        r = fd < 0 ? fd : reassemble_verify(fd, entry.record.diff_id, store->rootless);
        return r == -ENOENT || r == -ENOTDIR || r == -ELOOP ? -EBADMSG : r;
}

static int flush_files(lamina_store *store, const struct entry *entry)
{
        _cleanup_close_ int fd = directory_open_member(store, entry->view.id, NULL);
        int r;

        if (fd < 0)
                return fd;

        r = tree_flush(fd, &(struct tree_usage){ entry->record.size, entry->record.inodes });
        return r < 0 ? error_errno(r, "cannot flush the layer %s", entry->record.name) : 0;
}

static int settle_owned(lamina_store *store, slot_id id, uint32_t doubt)
{
        struct entry entry;
        int r;

        r = entry_peek(store, id, &entry);
        if (r < 0 || !(entry.record.flags & doubt))
                return r;

        if (entry.record.flags & RECORD_UNVERIFIED) {
                r = entry.record.flags & RECORD_DAMAGED
                            ? error_set(-EBADMSG, "its files differ from its DiffID")
                            : trust_compare(store, id);
                if (r == -EBADMSG) {
                        r = error_prefix(
                                r,
                                "the layer %s, imported without a flush, did not survive (import it again)",
                                entry.record.name);
                        KEEP_ERROR();
                        (void) trust_set_flags(store, id, RECORD_DAMAGED, 0);
                }
        }
        if (r >= 0 && (doubt & RECORD_UNSYNCED))
                r = flush_files(store, &entry);

        return r < 0 ? r : trust_set_flags(store, id, 0, doubt);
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

                r = entry_begin(store, lowest, OPERATION_FLUSH);
                if (r < 0)
                        return r;

                r = settle_owned(store, lowest, doubt);
                entry_end(store, lowest);
                if (r < 0)
                        return r;
        }
}

int trust_verify(lamina_store *store, slot_id id)
{
        return settle(store, id, RECORD_UNVERIFIED);
}

int trust_flush(lamina_store *store, slot_id id)
{
        return settle(store, id, RECORD_UNVERIFIED | RECORD_UNSYNCED);
}
