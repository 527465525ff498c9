/* SPDX-License-Identifier: Apache-2.0 */
#include "core/delete.h"

#include "core/directory.h"
#include "core/entry.h"
#include "core/event.h"
#include "core/kept-config.h"
#include "core/mount-entry.h"
#include "core/reap.h"
#include "records/checksum.h"
#include "records/overflow.h"
#include "shm/crash.h"
#include "shm/link.h"

/* A tree with more entries than this is not deleted while the caller waits. */
#define QUICK_ENTRIES 256

struct overflow_filter {
        slot_id id;
        uint64_t sum;
};

static bool keep_overflow(void *userdata, slot_id id, uint64_t sum)
{
        const struct overflow_filter *filter = userdata;

        return id != filter->id || sum == filter->sum;
}

void delete_stale_overflow(lamina_store *store, slot_id id)
{
        ENTRY(entry);

        if (entry_load(store, id, &entry) >= 0)
                overflow_prune(store->root_fd, keep_overflow,
                               &(struct overflow_filter){ id, checksum(entry.blob.data, entry.blob.size) });
}

/* Ends all that others can see of the entry. Its tombstone comes before its name is free for another. */
static int retire(lamina_store *store, slot_id id)
{
        ENTRY(entry);
        int r, loaded;

        loaded = entry_load(store, id, &entry);
        if (loaded < 0 && loaded != -ENOENT)
                return loaded;

        if (loaded >= 0 && entry_type(&entry) == RECORD_MOUNT) {
                r = mount_entry_detach(store, &entry, LAMINA_UNMOUNT_LAZY);
                if (r < 0)
                        return r;
        }

        if (loaded >= 0 && entry_type(&entry) == RECORD_IMAGE) {
                r = kept_config_bequeath(store, &entry);
                if (r < 0)
                        return r;
        }

        r = entry_bury(store, id);
        if (r < 0)
                return r;

        if (loaded >= 0) {
                if (table_overflows(entry.blob))
                        overflow_remove(store->root_fd, id, entry.blob);
                if (entry_type(&entry) == RECORD_LAYER)
                        event_layer_gone(store, id, &entry.record);
        }

        r = slot_tidy(store->segment, id);
        if (r >= 0)
                r = slot_unname(store->segment, id);
        return r < 0 ? store_segment_error(store, r) : 0;
}

/* Returns 1 where it has freed the slot, and then gives the index of its parent. */
static int delete_one(lamina_store *store, slot_id id, enum delete_pace pace, uint32_t *ret_parent)
{
        int r;

        r = retire(store, id);
        CRASH_POINT("entry-retired");
        kept_mount_expire(store, id);

        if (r >= 0 && (entry_marks(store, id) & (MARK_DIRECTORY | MARK_MEMORY))) {
                r = pace == DELETE_LATER
                            ? -EAGAIN
                            : directory_remove(store, id, pace == DELETE_FULLY ? UINT64_MAX : QUICK_ENTRIES);
                if (r == -EAGAIN && delete_thread_add(store, id))
                        return 0;
                if (r == -EAGAIN)
                        r = directory_remove(store, id, UINT64_MAX);
                CRASH_POINT("directory-removed");
        }

        if (r < 0) {
                reap_later(store, id);
                return r;
        }

        entry_unlink(store, id, LINK_SOURCE);
        *ret_parent = link_drop(store->segment, id, LINK_PARENT);
        slot_free(store->segment, id);
        return 1;
}

static bool collect(lamina_store *store, slot_id id)
{
        int r = store->read_only ? 0 : slot_collect(store->segment, id);

        if (r < 0)
                reap_later(store, 0);
        return r > 0;
}

int delete_entry(lamina_store *store, slot_id id, enum delete_pace pace)
{
        struct slot_view parent;
        uint32_t index = 0;
        int r;

        while ((r = delete_one(store, id, pace, &index)) > 0 && index != 0 &&
               slot_peek(store->segment, index, &parent) >= 0 && collect(store, parent.id))
                id = parent.id;

        return r < 0 ? r : 0;
}

void delete_if_unused_at(lamina_store *store, slot_id id, enum delete_pace pace)
{
        if (collect(store, id)) {
                KEEP_ERROR();

                (void) delete_entry(store, id, pace);
        }
}

void delete_if_unused(lamina_store *store, slot_id id)
{
        delete_if_unused_at(store, id, DELETE_QUICKLY);
}

void delete_index_if_unused(lamina_store *store, uint32_t index)
{
        struct slot_view view;

        if (index != 0 && slot_peek(store->segment, index, &view) >= 0)
                delete_if_unused(store, view.id);
}
