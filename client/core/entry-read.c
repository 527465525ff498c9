/* SPDX-License-Identifier: Apache-2.0 */
/* The reading half of entry.h. */
#include <string.h>

#include "core/entry.h"
#include "shm/landmark.h"
#include "shm/link.h"

static int decode(struct entry *entry, const void *blob, size_t available)
{
        entry->blob = entry->view.size <= available ? (struct bytes){ blob, entry->view.size }
                                                    : (struct bytes){ 0 };

        /* Only a slot that is just reserved, or all but free, has no record. */
        return record_decode(blob, entry->view.size, available, &entry->record) < 0 ? -ENOENT : 0;
}

int entry_peek(const lamina_store *store, slot_id id, struct entry *entry)
{
        int r = slot_read(store->segment, id, &entry->view, entry->buffer, sizeof(entry->buffer));

        return r < 0 ? r : decode(entry, entry->buffer, sizeof(entry->buffer));
}

int entry_find(const lamina_store *store, enum name_space space, const char *keyspace, const char *name,
               struct entry *entry)
{
        const struct key key = { space, keyspace ?: "", name, strlen(name) };
        size_t capacity = RECORD_START_SIZE - LAMINA_NAME_MAX + key.name_length;

        if (key.name_length > LAMINA_NAME_MAX ||
            slot_find(store->segment, &key, &entry->view, entry->buffer, capacity) < 0)
                return -ENOENT;
        return decode(entry, entry->buffer, capacity);
}

int entry_load(const lamina_store *store, slot_id id, struct entry *entry)
{
        size_t capacity = sizeof(entry->buffer);
        void *buffer = entry->buffer;

        for (;;) {
                int r = slot_read(store->segment, id, &entry->view, buffer, capacity);

                if (r < 0)
                        return r;
                if (entry->view.size <= capacity)
                        return decode(entry, buffer, capacity);

                entry_done(entry);
                capacity = entry->view.size;
                buffer = entry->heap = malloc(capacity);
                if (!buffer)
                        return error_oom();
        }
}

bool entry_next(const lamina_store *store, enum record_type type, uint64_t *cursor, struct entry *entry)
{
        while (*cursor < segment_n_slots(store->segment)) {
                struct slot_view view;

                if (type_is_landmark(type)) {
                        uint32_t next = landmark_next(store->segment, *cursor);

                        if (next == 0)
                                break;
                        *cursor = next;
                }
                if (slot_peek(store->segment, (*cursor)++, &view) >= 0 &&
                    (view.flags & SLOT_TYPE_MASK) == type && entry_peek(store, view.id, entry) >= 0 &&
                    entry->view.state == SLOT_READY && entry_type(entry) == type)
                        return true;
        }
        return false;
}

static bool peek_child(const lamina_store *store, slot_id target, uint32_t index, struct entry *entry)
{
        struct slot_view view;

        return slot_peek(store->segment, index, &view) >= 0 && entry_peek(store, view.id, entry) >= 0 &&
               entry->view.state == SLOT_READY &&
               (entry->record.parent == target || entry->record.source == target);
}

bool entry_next_landmark(const lamina_store *store, slot_id target, uint32_t *cursor, struct entry *entry)
{
        while ((*cursor = landmark_next(store->segment, *cursor + 1)) != 0)
                if (link_exists(store->segment, *cursor, target) &&
                    peek_child(store, target, *cursor, entry) && type_is_landmark(entry_type(entry)))
                        return true;
        return false;
}

unsigned entry_marks(const lamina_store *store, slot_id id)
{
        return slot_note(store->segment, id, NOTE_MARKS);
}
