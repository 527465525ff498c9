/* SPDX-License-Identifier: Apache-2.0 */
/* The writing half of entry.h. */
#include "core/entry.h"

#include <string.h>

#include "core/delete.h"
#include "core/reap.h"
#include "core/unwanted.h"
#include "records/overflow.h"
#include "shm/crash.h"
#include "shm/landmark.h"
#include "shm/link.h"
#include "shm/wait.h"

void entry_mark(lamina_store *store, slot_id id, unsigned set, unsigned clear)
{
        const unsigned marks = entry_marks(store, id), wanted = (marks & ~clear) | set;

        /* So one who is not the owner may set a mark that is set already. */
        if (wanted != marks)
                slot_set_note(store->segment, id, NOTE_MARKS, wanted);
}

/* Volatile entries flush nothing, so without this a power cut could let their ids be used again. */
static int secure_generation(lamina_store *store, slot_id id)
{
        _Atomic uint64_t *durable = store_variable(store, VARIABLE_DURABLE_GENERATION);
        uint64_t known = atomic_load(durable);
        int r;

        if (slot_id_generation(id) < known + GENERATION_STRIDE)
                return 0;

        r = table_write(&store->table, &(struct table_row){ .id = slot_id_previous(id) }, TABLE_AT_ONCE);
        if (r >= 0)
                atomic_compare_exchange_strong(durable, &known, slot_id_generation(id) - 1);
        return r;
}

static int refuse_read_only(void)
{
        return error_set(-EROFS, "the store's filesystem is read-only");
}

int entry_reserve(lamina_store *store, enum operation operation, slot_id *ret)
{
        slot_id id;
        int r;

        if (store->read_only)
                return refuse_read_only();

        r = slot_reserve(store->segment, operation, &id);
        if (r < 0)
                return store_segment_error(store, r);

        r = table_reserve(&store->table, id);
        if (r >= 0)
                r = secure_generation(store, id);
        if (r < 0) {
                entry_discard(store, id);
                return r;
        }

        *ret = id;
        return 0;
}

int entry_wait(lamina_store *store, slot_id id, uint64_t limit_usec, int (*tick)(void *userdata),
               void *userdata)
{
        int r = slot_wait(store->segment, id, limit_usec, tick, userdata);

        if (r == -EOWNERDEAD)
                return reap_owner(store, id);
        return r == -ETIMEDOUT ? store_segment_error(store, r) : r;
}

void entry_unlink(lamina_store *store, slot_id id, unsigned position)
{
        delete_index_if_unused(store, link_drop(store->segment, id, position));
}

int entry_link(lamina_store *store, slot_id id, unsigned position, slot_id target, bool hidden_too)
{
        for (;;) {
                int r = link_add(store->segment, id, position, target, hidden_too);

                if (r >= 0)
                        return 0;

                entry_unlink(store, id, position);
                if (r != -EBUSY)
                        return r;

                r = entry_wait(store, target, store->timeout_usec, NULL, NULL);
                if (r < 0)
                        return r;
        }
}

static bool is_leaving(const struct entry *rival)
{
        return rival->view.state == SLOT_DYING ||
               (rival->view.state == SLOT_RESERVED && rival->view.operation == OPERATION_RECOVER) ||
               ((rival->view.flags & SLOT_HIDDEN) && !record_is_content(&rival->record));
}

struct naming {
        const lamina_store *store;
        slot_id rival;
};

static int end_if_unnamed(void *userdata)
{
        const struct naming *naming = userdata;

        return slot_is_named(naming->store->segment, naming->rival) ? 0 : -ENOENT;
}

/* A deleter frees the name long before it is done, and wakes nobody then. So this looks after each slice. */
static int wait_for_name(lamina_store *store, slot_id rival)
{
        int r = entry_wait(store, rival, store->timeout_usec, end_if_unnamed,
                           &(struct naming){ store, rival });

        return r == -ENOENT ? 0 : r;
}

static int draft(lamina_store *store, slot_id id, const void *blob, unsigned flags, slot_id *ret_rival)
{
        slot_id rival = 0, tended = 0;
        int r;

        while ((r = slot_draft(store->segment, id, blob, flags, &rival)) == -EEXIST) {
                struct entry other;
                bool known = entry_peek(store, rival, &other) >= 0;

                if (known && is_leaving(&other)) {
                        r = wait_for_name(store, rival);
                        if (r < 0)
                                return r;
                } else if (rival != tended) {
                        /* It may be there only because of a dead client. */
                        reap_entry(store, rival);
                        tended = rival;
                } else {
                        /* An heir may have been first, and not be done. Content is not refused but reused. */
                        r = known && record_is_content(&other.record) ? 0 : unwanted_clear(store, rival);
                        if (r == 0 && ret_rival)
                                *ret_rival = rival;
                        if (r <= 0)
                                return r ?: -EEXIST;
                }
        }

        return r < 0 ? store_segment_error(store, r) : 0;
}

int entry_name(lamina_store *store, slot_id id, const struct record *record, unsigned flags,
               slot_id *ret_rival)
{
        _cleanup_free_ void *blob = NULL;
        size_t size;
        int r;

        r = record_encode(record, &blob, &size);
        if (r >= 0)
                r = draft(store, id, blob, flags, ret_rival);
        if (r < 0)
                return r;

        if (record->flags & RECORD_VOLATILE)
                entry_mark(store, id, MARK_VOLATILE, 0);
        landmark_set(store->segment, id, type_is_landmark(flags & SLOT_TYPE_MASK));
        slot_commit(store->segment, id);

        r = slot_tidy(store->segment, id);
        return r < 0 ? store_segment_error(store, r) : 0;
}

/* The sequence advances only on success, so that undoing a failed write overwrites the same copy. */
static int write_row(lamina_store *store, slot_id id, struct bytes blob, unsigned flags, unsigned how)
{
        struct table_row row = { id, slot_note(store->segment, id, NOTE_SEQUENCE) + 1, flags, blob };
        unsigned marks = entry_marks(store, id);
        int r;

        /* 0 and 1 stand for no record and for the first, so the count wraps to 2. */
        if (row.sequence == 0)
                row.sequence = 2;

        if (marks & MARK_VOLATILE)
                how |= TABLE_UNFLUSHED;
        else if (row.sequence == 1)
                how |= TABLE_AT_ONCE;

        entry_mark(store, id, MARK_RECORD, 0);
        r = table_write(&store->table, &row, how);
        if (r < 0)
                return r;
        CRASH_POINT("record-written");

        slot_set_note(store->segment, id, NOTE_SEQUENCE, row.sequence);
        if (!blob.data)
                entry_mark(store, id, 0, MARK_RECORD);
        return 0;
}

int entry_bury(lamina_store *store, slot_id id)
{
        /* A first write that never ended may have left a sector torn. */
        unsigned how = slot_note(store->segment, id, NOTE_SEQUENCE) == 0 ? TABLE_MENDING : 0;

        return entry_marks(store, id) & MARK_RECORD ? write_row(store, id, (struct bytes){ 0 }, 0, how) : 0;
}

/*
 * Handles do not outlive the segment, so a removed leaf needs a record only while it is mounted. A removed
 * parent always does.
 */
static int write_version(lamina_store *store, slot_id id, struct bytes blob, unsigned flags, unsigned how)
{
        uint32_t n_handles, n_mounts;

        if (!(flags & SLOT_HIDDEN) || !(flags & SLOT_LEAF))
                return write_row(store, id, blob, flags, how);

        hold_count(store->segment, id, &n_handles, &n_mounts);
        if (n_mounts == 0)
                return entry_bury(store, id);

        /* The sectors under the tombstone still have it as not removed, so they change before that goes. */
        return write_row(store, id, blob, flags, 0) ?: write_row(store, id, blob, flags, TABLE_MENDING);
}

int entry_save(lamina_store *store, slot_id id)
{
        ENTRY(entry);
        int r = entry_load(store, id, &entry);

        if (r < 0)
                return r;

        /* A published entry is saved again to undo a change, which may have been its removal. */
        return write_version(store, id, entry.blob, entry.view.flags,
                             entry.view.state == SLOT_READY ? TABLE_MENDING : 0);
}

void entry_publish(lamina_store *store, slot_id id)
{
        slot_publish(store->segment, id);
}

void entry_discard(lamina_store *store, slot_id id)
{
        KEEP_ERROR();

        slot_condemn(store->segment, id);
        (void) delete_entry(store, id, DELETE_QUICKLY);
}

int entry_begin(lamina_store *store, slot_id id, enum operation operation)
{
        int r;

        if (store->read_only && operation != OPERATION_CHECK)
                return refuse_read_only();

        while ((r = slot_begin(store->segment, id, operation)) == -EBUSY) {
                r = entry_wait(store, id, store->timeout_usec, NULL, NULL);
                if (r < 0)
                        return r;
        }

        return r < 0 && r != -ENOENT ? store_segment_error(store, r) : r;
}

static int drop_old_names(lamina_store *store, slot_id id, const struct record *record, unsigned flags)
{
        int r = slot_tidy(store->segment, id);

        if (r >= 0 && (flags & SLOT_HIDDEN) && !record_is_content(record))
                r = slot_unname(store->segment, id);
        return r < 0 ? store_segment_error(store, r) : 0;
}

int entry_update(lamina_store *store, slot_id id, const struct record *record, unsigned flags)
{
        _cleanup_free_ void *encoded = NULL;
        struct bytes blob;
        ENTRY(old);
        int r;

        r = entry_load(store, id, &old);
        if (r < 0)
                return r;

        blob = old.blob;
        if (record) {
                r = record_encode(record, &encoded, &blob.size);
                if (r < 0)
                        return r;
                blob.data = encoded;
        }

        r = draft(store, id, encoded, flags, NULL);
        if (r < 0)
                return r;

        /* While this mark stands, entry_end() or an heir puts the disk and the names back in order. */
        entry_mark(store, id, MARK_WRITING, 0);
        r = write_version(store, id, blob, flags, 0);
        if (r < 0)
                return r;

        slot_commit(store->segment, id);

        if (table_overflows(old.blob) &&
            (blob.size != old.blob.size || memcmp(blob.data, old.blob.data, blob.size) != 0))
                overflow_remove(store->root_fd, id, old.blob);

        /* The change has happened, even if a stopped client keeps us from freeing a name just now. */
        if (drop_old_names(store, id, record ?: &old.record, flags) >= 0)
                entry_mark(store, id, 0, MARK_WRITING);
        return 0;
}

int entry_settle(lamina_store *store, slot_id id)
{
        struct entry entry;
        int r;

        r = entry_peek(store, id, &entry);
        if (r < 0)
                return r;

        /* The disk first: it may have the new name, or depend on the new link. */
        if (entry_marks(store, id) & MARK_WRITING) {
                r = entry_save(store, id);
                if (r < 0)
                        return r;
                delete_stale_overflow(store, id);
        }

        r = drop_old_names(store, id, &entry.record, entry.view.flags);
        if (r < 0)
                return r;

        for (unsigned position = 0; position < N_LINKS; position++) {
                uint32_t target = link_get(store->segment, id, position);

                if (target != slot_id_index(entry.record.parent) &&
                    target != slot_id_index(entry.record.source))
                        entry_unlink(store, id, position);
        }

        entry_mark(store, id, 0, MARK_WRITING);
        return 0;
}

static bool settle_quietly(lamina_store *store, slot_id id)
{
        KEEP_ERROR();

        return entry_settle(store, id) >= 0;
}

void entry_end_at(lamina_store *store, slot_id id, enum delete_pace pace)
{
        if ((entry_marks(store, id) & MARK_WRITING) && !settle_quietly(store, id)) {
                reap_later(store, id);
                return;
        }

        slot_end(store->segment, id);
        delete_if_unused_at(store, id, pace);
}

void entry_end(lamina_store *store, slot_id id)
{
        entry_end_at(store, id, DELETE_QUICKLY);
}

int entry_change_flags(lamina_store *store, slot_id id, unsigned set, unsigned clear)
{
        struct entry entry;
        int r;

        r = entry_begin(store, id, OPERATION_UPDATE);
        if (r < 0)
                return r;

        r = entry_peek(store, id, &entry);
        if (r >= 0 && ((entry.view.flags & ~clear) | set) != entry.view.flags)
                r = entry_update(store, id, NULL, (entry.view.flags & ~clear) | set);

        entry_end(store, id);
        return r;
}
