/* SPDX-License-Identifier: Apache-2.0 */
#include "store/rebuild-entries.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/io.h"
#include "base/tree.h"
#include "content/content.h"
#include "core/directory.h"
#include "core/entry.h"
#include "core/last-use.h"
#include "core/memory-place.h"
#include "core/mount-entry.h"
#include "core/orphans.h"
#include "records/checksum.h"
#include "records/overflow.h"
#include "shm/crash.h"
#include "shm/landmark.h"
#include "shm/link.h"

struct restorer {
        lamina_store *store;
        bool rebooted;
        bool copied;
        uint64_t highest;
        bool has_doubts;
};

static bool is_taken(const lamina_store *store, slot_id id)
{
        return slot_peek(store->segment, slot_id_index(id), &(struct slot_view){ 0 }) >= 0;
}

static bool exists(const lamina_store *store, slot_id id)
{
        struct slot_view view;

        return slot_peek(store->segment, slot_id_index(id), &view) >= 0 && view.id == id;
}

static int install(lamina_store *store, const struct table_row *row, const struct record *record)
{
        bool hidden = row->flags & SLOT_HIDDEN;
        slot_id rival;
        int r;

        r = slot_draft(store->segment, row->id, row->blob.data, row->flags, &rival);
        if (r < 0)
                return r;
        landmark_set(store->segment, row->id, type_is_landmark(row->flags & SLOT_TYPE_MASK));
        slot_commit(store->segment, row->id);

        slot_set_note(store->segment, row->id, NOTE_SEQUENCE, row->sequence);
        entry_mark(store, row->id,
                   MARK_RECORD | MARK_DIRECTORY | MARK_MOUNTED | (hidden ? 0 : MARK_ANNOUNCED) |
                           (record->flags & RECORD_VOLATILE ? MARK_VOLATILE : 0),
                   0);
        if (record->flags & RECORD_MEMORY)
                memory_place_restore(store, row->id);

        slot_publish(store->segment, row->id);
        slot_end(store->segment, row->id);
        return 0;
}

/* Installs a record that differs from the disk's, and writes it there, one copy after the other. */
static int install_changed(lamina_store *store, struct table_row row, const struct record *record)
{
        _cleanup_free_ void *blob = NULL;
        int r;

        r = record_encode(record, &blob, &row.blob.size);
        if (r < 0)
                return r;
        row.blob.data = blob;
        row.sequence++;

        r = install(store, &row, record);
        if (r < 0)
                return r;

        /* On a full disk a large record cannot be written. The next change to it, or sweep, tries again. */
        if (table_write(&store->table, &row, TABLE_MENDING) < 0) {
                entry_mark(store, row.id, MARK_WRITING, 0);
                slot_abandon(store->segment, row.id);
        }
        return 0;
}

static void name_as_found(struct record *record, slot_id id, char name[static 32])
{
        (void) snprintf(name, 32, "lost+found-%" PRIx64, id);
        record->space = SPACE_NAME;
        record->keyspace = "";
        record->name = name;
}

/* A removed parent has, and another may have that name by now. */
static bool has_given_up_name(const struct table_row *row, const struct record *record)
{
        return (row->flags & SLOT_HIDDEN) && record->space == SPACE_NAME;
}

static int restore_entry(lamina_store *store, const struct table_row *row, struct record *record,
                         bool changed)
{
        char name[32];
        int r;

        r = slot_restore(store->segment, row->id);
        if (r < 0)
                return store_segment_error(store, r);

        if (has_given_up_name(row, record)) {
                record->space = SPACE_NONE;
                changed = true;
        }

        r = changed ? install_changed(store, *row, record) : install(store, row, record);

        /* Only damage brings back a name that was freed. */
        if (r == -EEXIST) {
                struct record renamed = *record;

                name_as_found(&renamed, row->id, name);
                (void) fdatasync(store->table.fd); /* for a copy that was just mended */
                r = install_changed(store, *row, &renamed);
        }
        return r < 0 ? store_segment_error(store, r) : 0;
}

/* Whoever copied the store while this was mounted inside it may have copied what the mount showed, too. */
static void remove_copied_mount(const lamina_store *store, const struct record *mount)
{
        if (mount->mount.in_store && mount->path && strstr(mount->path, "/" LAYER_MOUNT) && !store->read_only)
                (void) tree_remove(store->layers_fd, mount->path, UINT64_MAX);
}

static int restore_row(void *userdata, uint32_t index, enum table_finding finding,
                       const struct table_row *row)
{
        struct restorer *restorer = userdata;
        const bool is_mount = (row->flags & SLOT_TYPE_MASK) == RECORD_MOUNT;
        lamina_store *store = restorer->store;
        struct record record;
        bool live, distrust;

        (void) index;
        restorer->highest = MAX(restorer->highest, slot_id_generation(row->id));

        if (finding == TABLE_DOUBTFUL) {
                restorer->has_doubts = true;
                return 0;
        }

        live = row->blob.data && record_decode(row->blob.data, row->blob.size, row->blob.size, &record) >= 0;
        distrust = live && restorer->rebooted &&
                   (record.flags & (RECORD_UNSYNCED | RECORD_UNVERIFIED)) == RECORD_UNSYNCED;

        /* Worth a try, but no reason not to open the store. Both copies must be sound before either changes.
         */
        if (finding == TABLE_ONE_COPY)
                (void) table_write(&store->table, row,
                                   TABLE_MENDING | TABLE_WHAT_DIFFERS |
                                           (distrust || (live && has_given_up_name(row, &record))
                                                    ? TABLE_AT_ONCE
                                                    : TABLE_UNFLUSHED));
        if (!live)
                return 0;
        CRASH_POINT("record-restoring");

        if (restorer->copied && is_mount)
                remove_copied_mount(store, &record);
        if ((restorer->rebooted && (record.flags & RECORD_VOLATILE)) || (restorer->copied && is_mount))
                return table_write(&store->table, &(struct table_row){ .id = row->id }, TABLE_UNFLUSHED);

        if (distrust)
                record.flags |= RECORD_UNVERIFIED;
        return restore_entry(store, row, &record, distrust);
}

static bool has_member(const lamina_store *store, slot_id id, const char *member)
{
        char path[DIRECTORY_PATH_SIZE];

        (void) snprintf(path, sizeof(path), "%" PRIx64 "/%s", id, member);
        return faccessat(store->layers_fd, path, F_OK, AT_EACCESS) == 0;
}

static int restore_if_it_has_files(void *userdata, uint32_t index, enum table_finding finding,
                                   const struct table_row *row)
{
        struct restorer *restorer = userdata;

        if (finding != TABLE_DOUBTFUL || !has_member(restorer->store, row->id, ""))
                return 0;
        return restore_row(restorer, index, TABLE_ONE_COPY, row);
}

/* Whether an entry that has no directory may be live all the same. */
static bool is_plausible(const lamina_store *store, const struct table_row *row)
{
        enum record_type type = row->flags & SLOT_TYPE_MASK;
        struct record record;
        struct entry rival;

        if (!row->blob.data || record_decode(row->blob.data, row->blob.size, row->blob.size, &record) < 0)
                return false;
        if (type == RECORD_MOUNT)
                return record.path && mount_entry_is_here(store, &record);
        if (type == RECORD_IMAGE || (record.kind == LAMINA_KIND_COMMITTED && !record.source))
                return false;
        return entry_find(store, record.space, record.keyspace, record.name, &rival) < 0;
}

static int restore_if_plausible(void *userdata, uint32_t index, enum table_finding finding,
                                const struct table_row *row)
{
        const struct table_row tombstone = { .id = row->id };
        struct restorer *restorer = userdata;

        if (finding != TABLE_DOUBTFUL || is_taken(restorer->store, row->id))
                return 0;
        return restore_row(restorer, index, TABLE_ONE_COPY,
                           is_plausible(restorer->store, row) ? row : &tombstone);
}

/*
 * Stands in for a layer whose record is lost. An imported one has a spare record, and is whole again once it
 * is verified. Any other keeps its files under a new name, as damaged, for its owner to look at or remove.
 */
static int restore_lost(lamina_store *store, slot_id id, enum lamina_kind kind)
{
        struct table_row row = { id, 1, RECORD_LAYER | SLOT_PINNED, { 0 } };
        char path[DIRECTORY_PATH_SIZE], name[32];
        _cleanup_free_ char *spare = NULL;
        struct record record;
        size_t size;

        (void) snprintf(path, sizeof(path), "%" PRIx64 "/" LAYER_SPARE_RECORD, id);
        if (file_read(store->layers_fd, path, RECORD_START_SIZE, &spare, &size) >= 0 &&
            record_decode(spare, size, size, &record) >= 0 && record.space == SPACE_CHAIN && record.diff_id) {
                /* It may have been converted since. Where it has both forms, each is whole. */
                record.flags &= ~RECORD_SHARED;
                record.flags |= RECORD_UNSYNCED | RECORD_UNVERIFIED |
                                (content_guess_shared(store, id) ? RECORD_SHARED : 0);
        } else {
                record = (struct record){ .kind = kind, .depth = 1, .flags = RECORD_DAMAGED };
                name_as_found(&record, id, name);
                if (kind != LAMINA_KIND_COMMITTED)
                        row.flags |= SLOT_LEAF;
        }

        (void) table_reserve(&store->table, id);
        return restore_entry(store, &row, &record, true);
}

struct slot_finding {
        enum table_finding finding;
        slot_id id;
        bool is_tombstone;
};

static int note_row(void *userdata, uint32_t index, enum table_finding finding, const struct table_row *row)
{
        (void) index;
        *(struct slot_finding *) userdata = (struct slot_finding){ finding, row->id, row->sequence == 0 };
        return 0;
}

/* A directory without an entry is deleted later, unless its record may have been lost to damage. */
static int consider_directory(void *userdata, const char *name, slot_id id, bool is_volatile)
{
        struct restorer *restorer = userdata;
        lamina_store *store = restorer->store;
        struct slot_finding found = { .finding = TABLE_UNUSED };
        int r;

        restorer->highest = MAX(restorer->highest, slot_id_generation(id));
        if (is_volatile || is_taken(store, id))
                return 0;

        r = table_scan(&store->table, slot_id_index(id), slot_id_index(id) + 1, note_row, &found);
        if (r < 0 || found.id > id)
                return r;

        /* Under its tombstone, unreadable sectors are those of the slot's next entry. */
        if (found.id == id && (found.is_tombstone || found.finding != TABLE_UNREADABLE))
                return 0;

        /* An active layer gets `work` only after its record is durable, so here that record is lost. */
        if (content_guess(store, name) == CONTENT_WRITABLE)
                return restore_lost(store, id, LAMINA_KIND_ACTIVE);
        if (found.finding == TABLE_UNREADABLE && content_guess(store, name) == CONTENT_COMMITTED)
                return restore_lost(store, id, LAMINA_KIND_COMMITTED);
        return 0;
}

/* A tag or a mount means nothing without what it refers to, and goes in the first sweep. */
static int unpin(lamina_store *store, const struct entry *entry)
{
        int r = slot_begin(store->segment, entry->view.id, OPERATION_RECOVER);

        if (r < 0)
                return r == -EBUSY ? 0 : store_segment_error(store, r);

        (void) slot_draft(store->segment, entry->view.id, NULL, entry->view.flags & ~SLOT_PINNED, NULL);
        slot_commit(store->segment, entry->view.id);
        slot_end(store->segment, entry->view.id);
        return 0;
}

/* Returns 1 if it had to make a stand-in for the target. */
static int restore_link(lamina_store *store, const struct entry *entry, unsigned position, slot_id target)
{
        enum record_type type = entry_type(entry);
        slot_id id = entry->view.id;
        hold_t *hold;
        int r;

        if (target == 0)
                return 0;

        if (!exists(store, target)) {
                if (type == RECORD_TAG || type == RECORD_MOUNT)
                        return unpin(store, entry);
                if (is_taken(store, target) || slot_id_index(target) == 0 || slot_id_generation(target) == 0)
                        return 0;

                r = restore_lost(store, target, LAMINA_KIND_COMMITTED);
                if (r < 0)
                        return r;
                link_restore(store->segment, id, position, target);
                return 1;
        }

        if (type != RECORD_MOUNT) {
                link_restore(store->segment, id, position, target);
                return 0;
        }

        r = hold_add(store->segment, target, HOLDER_SLOT | slot_id_index(id), HOLD_HIDDEN, &hold);
        return r < 0 ? store_segment_error(store, r) : 0;
}

static int restore_links(struct restorer *restorer, slot_id id)
{
        struct entry entry;

        if (entry_peek(restorer->store, id, &entry) < 0)
                return 0;

        for (unsigned position = 0; position < N_LINKS; position++) {
                slot_id target = position == LINK_PARENT ? entry.record.parent : entry.record.source;
                int r = restore_link(restorer->store, &entry, position, target);

                /* A stand-in that the pass has left behind needs its own links. */
                if (r > 0 && slot_id_index(target) < slot_id_index(id))
                        r = restore_links(restorer, target);
                if (r < 0)
                        return r;
                restorer->highest = MAX(restorer->highest, slot_id_generation(target));
        }
        return 0;
}

/* A change that was cut short leaves a file of a live entry, which can be told stale only while we are alone.
 */
static bool is_current_overflow(void *userdata, slot_id id, uint64_t sum)
{
        const lamina_store *store = userdata;
        ENTRY(entry);
        int r = entry_load(store, id, &entry);

        if (r < 0)
                return r != -ENOENT;
        return entry_marks(store, id) & MARK_WRITING || sum == checksum(entry.blob.data, entry.blob.size);
}

void rebuild_drop_stale_overflow(lamina_store *store)
{
        overflow_prune(store->root_fd, is_current_overflow, store);
}

int rebuild_entries(lamina_store *store, bool rebooted, bool copied, uint64_t *ret_highest)
{
        struct restorer restorer = { .store = store, .rebooted = rebooted, .copied = copied };
        struct slot_view view;
        int r;

        table_fill_holes(&store->table);
        r = table_scan(&store->table, 0, UINT32_MAX, restore_row, &restorer);
        if (r >= 0 && restorer.has_doubts)
                r = table_scan(&store->table, 0, UINT32_MAX, restore_if_it_has_files, &restorer)
                            ?: table_scan(&store->table, 0, UINT32_MAX, restore_if_plausible, &restorer);
        if (r >= 0)
                r = orphans_each_directory(store, consider_directory, &restorer);

        for (uint32_t index = 1; r >= 0 && index < segment_n_slots(store->segment); index++)
                if (slot_peek(store->segment, index, &view) >= 0)
                        r = restore_links(&restorer, view.id);
        if (r < 0)
                return r;

        last_use_restore(store);
        *ret_highest = restorer.highest;
        return 0;
}
