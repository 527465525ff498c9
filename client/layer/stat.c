/* SPDX-License-Identifier: Apache-2.0 */
/* Describing and listing layers. */
#include <string.h>

#include "base/sized.h"
#include "core/resolve.h"

static uint64_t flags_of(const struct entry *entry)
{
        uint32_t flags = entry->record.flags;

        return (entry->view.flags & SLOT_PINNED ? LAMINA_INFO_PINNED : 0) |
               (entry->view.flags & SLOT_HIDDEN ? LAMINA_INFO_REMOVED : 0) |
               (flags & RECORD_VOLATILE ? LAMINA_INFO_VOLATILE : 0) |
               (flags & RECORD_MEMORY ? LAMINA_INFO_MEMORY : 0) |
               (flags & RECORD_UNSYNCED ? LAMINA_INFO_UNSYNCED : 0) |
               (flags & RECORD_UNVERIFIED ? LAMINA_INFO_UNVERIFIED : 0) |
               (flags & RECORD_SHARED ? LAMINA_INFO_SHARED : 0) |
               (flags & RECORD_DAMAGED ? LAMINA_INFO_DAMAGED : 0);
}

/* Sets each member and clears nothing: most of the struct is room for a name, and a lookup takes nanoseconds.
 */
static void fill(const lamina_store *store, const struct entry *entry, slot_id image,
                 struct lamina_info *info)
{
        const struct record *record = &entry->record;
        slot_id id = entry->view.id;

        info->flags = flags_of(entry);
        if (record->size_limit && (entry_marks(store, id) & MARK_LOST_WRITES))
                info->flags |= LAMINA_INFO_LOST_WRITES;
        info->id = id;
        info->parent_id = record->parent;
        info->image_id = image ?: record->image;
        info->source_id = record->source;
        info->size = record->size;
        info->disk_size = record->diff_id                   ? record->disk_size
                          : record->flags & RECORD_ARRIVING ? 0
                                                            : record->size;
        info->inodes = record->inodes;
        info->size_limit = record->size_limit;
        info->created_usec = record->created_usec;
        info->updated_usec = record->updated_usec ?: record->created_usec;
        info->used_usec = slot_note(store->segment, id, NOTE_USED_USEC) ?: record->created_usec;
        info->kind = record_kind(record);
        info->depth = record->depth;
        hold_count(store->segment, id, &info->n_handles, &info->n_mounts);

        info->chain_id[0] = info->diff_id[0] = info->keyspace[0] = '\0';
        if (record->space == SPACE_CHAIN && strlen(record->name) < sizeof(info->chain_id))
                (void) stpcpy(info->chain_id, record->name);
        if (record->diff_id)
                digest_format(record->diff_id, info->diff_id);
        if (record->keyspace[0])
                (void) stpcpy(info->keyspace, record->keyspace);
        (void) stpcpy(info->name, record->name);
}

static int describe_resized(const lamina_store *store, const struct entry *entry, slot_id image,
                            struct lamina_info *info)
{
        struct lamina_info full = { 0 };

        fill(store, entry, image, &full);
        return result_write(info, &full, sizeof(full));
}

static int describe(const lamina_store *store, const struct entry *entry, slot_id image,
                    struct lamina_info *info)
{
        if (!info || info->struct_size != sizeof(*info))
                return describe_resized(store, entry, image, info);

        fill(store, entry, image, info);
        return 0;
}

/* With link-time optimisation this becomes one function. */
__attribute__((flatten)) int lamina_stat(lamina_store *store, const char *ref, struct lamina_info *info)
{
        struct resolved found;
        int r;

        r = store_check(store);
        if (r >= 0)
                r = resolve_layer(store, ref, &found);
        return r < 0 ? r : describe(store, &found.entry, found.image, info);
}

int lamina_stat_id(lamina_store *store, uint64_t id, struct lamina_info *info)
{
        struct entry entry;
        int r;

        r = store_check(store);
        if (r >= 0)
                r = resolve_id(store, id, true, &entry);
        return r < 0 ? r : describe(store, &entry, 0, info);
}

static bool is_listed(const lamina_store *store, const struct entry *entry, uint64_t flags)
{
        if (!entry_shows(entry) && !(flags & LAMINA_LIST_REMOVED))
                return false;
        return (flags & LAMINA_LIST_ALL_KEYSPACES) || strcmp(entry->record.keyspace, store->keyspace) == 0;
}

int lamina_layer_next(lamina_store *store, uint64_t flags, uint64_t *cursor, struct lamina_info *info)
{
        struct entry entry;
        int r;

        r = store_check_cursor(store, cursor);
        if (r >= 0)
                r = flags_check(flags, LAMINA_LIST_ALL_KEYSPACES | LAMINA_LIST_REMOVED);
        if (r < 0)
                return r;

        while (entry_next(store, RECORD_LAYER, cursor, &entry))
                if (is_listed(store, &entry, flags))
                        return describe(store, &entry, 0, info) ?: 1;
        return 0;
}
