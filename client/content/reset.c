/* SPDX-License-Identifier: Apache-2.0 */
#include "content/reset.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/tree.h"
#include "content/init-copy.h"
#include "content/init-layer.h"
#include "content/memory.h"
#include "content/upper.h"
#include "core/directory.h"
#include "core/mount-entry.h"
#include "shm/crash.h"

struct scratch {
        lamina_store *store;
        slot_id id;
};

static void scratch_done(struct scratch *scratch)
{
        KEEP_ERROR();

        if (scratch->id != 0) {
                slot_condemn(scratch->store->segment, scratch->id);
                (void) delete_entry(scratch->store, scratch->id, DELETE_LATER);
        }
}

static int make_fresh(struct scratch *scratch, slot_id id, const struct record *record)
{
        _cleanup_(init_copy_done) struct init_copy init = { 0 };
        lamina_store *store = scratch->store;
        int r;

        r = entry_reserve(store, OPERATION_CREATE, &scratch->id);
        if (r < 0)
                return r;

        /* Under any other name, a rebuild would take the old files for a layer that has lost its record. */
        entry_mark(store, scratch->id, MARK_VOLATILE, 0);

        r = directory_make(store, scratch->id);
        if (r >= 0 && (record->flags & RECORD_HAS_INIT))
                r = init_copy_read(store, id, NULL, record->parent, &init)
                            ?: init_layer_write(store, scratch->id, record,
                                                init.files ?: &(struct lamina_init_file){ 0 }, init.n);
        if (r >= 0 && record->size_limit && !(record->flags & RECORD_MEMORY))
                r = upper_create_filesystem(store, scratch->id, record);
        return r;
}

static int set_record(lamina_store *store, slot_id id, struct record record, bool resetting)
{
        struct entry layer;

        record.kind = resetting ? LAMINA_KIND_VIEW : LAMINA_KIND_ACTIVE;
        record.flags = (record.flags & ~RECORD_RESETTING) | (resetting ? RECORD_RESETTING : 0);
        return entry_peek(store, id, &layer) ?: entry_update(store, id, &record, layer.view.flags);
}

static int exchange(const struct scratch *scratch, slot_id id, const char *member)
{
        const lamina_store *store = scratch->store;

        if (renameat2(store->layers_fd, DIRECTORY_PATH(store, scratch->id, member), store->layers_fd,
                      DIRECTORY_PATH(store, id, member), RENAME_EXCHANGE) < 0)
                return error_errno(-errno, "cannot replace its directory");
        return 0;
}

/* A new tmpfs would be mounted in our namespace alone, and end with it. */
static int empty_in_place(const struct scratch *scratch, slot_id id, const struct record *record)
{
        return (record->flags & RECORD_HAS_INIT ? exchange(scratch, id, LAYER_INIT) : 0)
                       ?: memory_empty(scratch->store, id, record->parent);
}

static int swap(const struct scratch *scratch, slot_id id, const struct record *record)
{
        lamina_store *store = scratch->store;
        int r;

        r = directory_make(store, id);
        if (r < 0)
                return r;

        entry_mark(store, id, 0, MARK_PREPARED);
        r = record->flags & RECORD_MEMORY ? empty_in_place(scratch, id, record) : exchange(scratch, id, NULL);
        if (r < 0)
                return r;
        CRASH_POINT("reset-swapped");

        entry_mark(store, id, 0, MARK_MOUNTED | MARK_ENGINE_ONLY | MARK_LOST_WRITES);
        if (!(record->flags & RECORD_VOLATILE) && fsync(store->layers_fd) < 0)
                return error_errno(-errno, "cannot flush its directory");
        return set_record(store, id, *record, false);
}

/* ENOSPC may also come from the segment, or from the device below, and deleting files cures neither. */
static bool lacks_room(const lamina_store *store, const struct record *record, int result)
{
        return result == -ENOSPC && !(record->flags & RECORD_MEMORY) && directory_disk_is_full(store);
}

/* Once the reset is decided, nobody reads the old changes, and they may be what fills the disk. */
static int make_fresh_in_their_room(struct scratch *scratch, slot_id id, const struct record *record)
{
        lamina_store *store = scratch->store;
        const char *changes = DIRECTORY_PATH(store, id, record->size_limit ? LAYER_VOLUME : LAYER_TREE);
        int r;

        scratch_done(scratch);
        scratch->id = 0;

        r = tree_remove(store->layers_fd, changes, UINT64_MAX);
        if (r < 0)
                return error_errno(r, "cannot delete its files");
        CRASH_POINT("reset-emptied");

        return make_fresh(scratch, id, record);
}

int reset_layer(lamina_store *store, slot_id id, const struct record *record)
{
        _cleanup_(scratch_done) struct scratch scratch = { .store = store };
        int r = make_fresh(&scratch, id, record);
        const bool needs_room = lacks_room(store, record, r);

        if (r >= 0 || needs_room)
                r = set_record(store, id, *record, true);
        if (r < 0)
                return r;
        CRASH_POINT("reset-decided");

        if (needs_room)
                r = make_fresh_in_their_room(&scratch, id, record);
        if (r >= 0)
                r = swap(&scratch, id, record);
        return r < 0 ? error_prefix(r, "its changes are dropped, but the rest waits for its next use") : 0;
}

int reset_finish_owned(lamina_store *store, slot_id id)
{
        _cleanup_(scratch_done) struct scratch scratch = { .store = store };
        ENTRY(layer);
        int r;

        r = entry_load(store, id, &layer);
        if (r < 0 || !(layer.record.flags & RECORD_RESETTING))
                return r;

        r = mount_entry_refuse_busy(store, id) ?: make_fresh(&scratch, id, &layer.record);
        if (lacks_room(store, &layer.record, r))
                r = make_fresh_in_their_room(&scratch, id, &layer.record);
        if (r >= 0)
                r = swap(&scratch, id, &layer.record);
        return r < 0 ? error_prefix(r, "cannot finish its rollback") : 0;
}

int reset_finish(lamina_store *store, slot_id id)
{
        struct entry layer;
        int r;

        if (entry_peek(store, id, &layer) < 0 || !(layer.record.flags & RECORD_RESETTING))
                return 0;

        r = entry_begin(store, id, OPERATION_UPDATE);
        if (r < 0)
                return r;

        r = reset_finish_owned(store, id);
        entry_end(store, id);
        return r;
}
