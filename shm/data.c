/* SPDX-License-Identifier: Apache-2.0 */
/* Reading and replacing a slot's data and name; see slot.h. */
#include <endian.h>
#include <errno.h>
#include <string.h>

#include "shm/blob.h"
#include "shm/crash.h"
#include "shm/index.h"
#include "shm/slot-word.h"

static void view_fill(struct slot_view *view, slot_id id, uint64_t word, uint64_t version, size_t size)
{
        *view = (struct slot_view){
                .id = id,
                .state = word_state(word),
                .operation = word_operation(word),
                .owner = word_owner(word),
                .flags = version_flags(version),
                .size = size,
        };
}

int slot_peek(const struct segment *segment, uint32_t index, struct slot_view *ret)
{
        const struct slot *slot;
        uint64_t word, version;
        slot_id id;

        if (index >= segment_n_slots(segment))
                return -ENOENT;

        slot = &segment->at->slots[index];

        /* The second look keeps the flags of the slot's next entry from passing for this one's. */
        do {
                word = atomic_load(&slot->word);
                if (word_state(word) == SLOT_FREE)
                        return -ENOENT;

                id = word_id(word, index);
                version = atomic_load(&slot->version);
        } while (word_state(word_load(segment, id)) != word_state(word));

        view_fill(ret, id, word, version, 0);
        return 0;
}

int slot_read(const struct segment *segment, slot_id id, struct slot_view *ret, void *buffer, size_t capacity)
{
        uint64_t word = word_load(segment, id);

        while (word_state(word) != SLOT_FREE) {
                enum slot_state state = word_state(word);
                uint64_t version;
                size_t size = blob_read(segment, &slot_at(segment, id)->version, &version, buffer, capacity);

                /* States only advance, so the same one before and after is the one the data belongs to. */
                word = word_load(segment, id);
                if (word_state(word) == state) {
                        view_fill(ret, id, word, version, size);
                        return 0;
                }
        }
        return -ENOENT;
}

bool slot_is_named(const struct segment *segment, slot_id id)
{
        const struct node *nodes = slot_at(segment, id)->nodes;

        return (atomic_load(&nodes[0].hash) != 0 || atomic_load(&nodes[1].hash) != 0) &&
               word_state(word_load(segment, id)) != SLOT_FREE;
}

int slot_draft(struct segment *segment, slot_id id, const void *blob, unsigned flags, slot_id *ret_rival)
{
        char current[sizeof(struct blob_header) + BLOB_KEY_MAX];
        struct slot *slot = slot_at(segment, id);
        struct blob_header header;
        uint64_t version, draft;
        const void *key;
        size_t size, key_size;
        int r;

        if (!blob) {
                version = atomic_load(&slot->version);
                atomic_store(&slot->draft, version_next(version, version_cell(version), flags));
                return 0;
        }

        memcpy(&header, blob, sizeof(header));
        key = (const char *) blob + sizeof(header);
        key_size = le32toh(header.key_size);
        size = blob_read(segment, &slot->version, &version, current, sizeof(header) + key_size);

        r = blob_write(segment, slot_id_index(id), blob);
        if (r < 0)
                return r;

        draft = version_next(version, r, flags);
        if (blob_has_key(current, size, key, key_size)) {
                atomic_store(&slot->draft, draft);
                return 0;
        }

        atomic_store(&slot->draft, draft ^ VERSION_NODE);
        CRASH_POINT("slot-drafted");
        if (key_size == 0)
                return 0;

        r = index_insert(segment, id, !version_node(version), key, key_size, ret_rival);
        if (r < 0)
                blob_replace(segment, &slot->draft, 0);
        return r;
}

void slot_commit(struct segment *segment, slot_id id)
{
        struct slot *slot = slot_at(segment, id);
        uint64_t draft = atomic_load(&slot->draft), old;

        CRASH_POINT("slot-committing");
        old = atomic_exchange(&slot->version, draft);
        CRASH_POINT("slot-committed");

        atomic_store(&slot->draft, 0);
        if (version_cell(old) != version_cell(draft))
                cell_free_chain(segment, version_cell(old));
}

int slot_tidy(struct segment *segment, slot_id id)
{
        struct slot *slot = slot_at(segment, id);
        uint64_t version = atomic_load(&slot->version), draft;
        int r;

        /* The name goes before the draft, against which index_insert() compares it. */
        r = index_remove(segment, id, !version_node(version));
        if (r < 0)
                return r;

        draft = atomic_exchange(&slot->draft, 0);
        if (version_cell(draft) != version_cell(version))
                cell_free_chain(segment, version_cell(draft));
        return 0;
}

int slot_unname(struct segment *segment, slot_id id)
{
        return index_remove(segment, id, version_node(atomic_load(&slot_at(segment, id)->version)));
}

void slot_free_strays(struct segment *segment, slot_id id)
{
        cell_free_strays(segment, slot_id_index(id),
                         version_cell(atomic_load(&slot_at(segment, id)->version)));
}

static shared32 *narrow_note(struct slot *slot, enum slot_note note)
{
        return note == NOTE_SEQUENCE ? &slot->sequence
               : note == NOTE_MARKS  ? &slot->marks
                                     : &slot->last_device;
}

static shared64 *wide_note(struct slot *slot, enum slot_note note)
{
        switch (note) {
        case NOTE_USED_USEC:
                return &slot->used_usec;
        case NOTE_PROGRESS:
                return &slot->progress;
        case NOTE_PROGRESS_TOTAL:
                return &slot->progress_total;
        default:
                return &slot->expected;
        }
}

uint64_t slot_note(const struct segment *segment, slot_id id, enum slot_note note)
{
        struct slot *slot = slot_at(segment, id);

        return note >= NOTE_SEQUENCE ? atomic_load(narrow_note(slot, note))
                                     : atomic_load(wide_note(slot, note));
}

void slot_set_note(struct segment *segment, slot_id id, enum slot_note note, uint64_t value)
{
        struct slot *slot = slot_at(segment, id);

        if (note >= NOTE_SEQUENCE)
                atomic_store(narrow_note(slot, note), value);
        else
                relaxed_store(wide_note(slot, note), value);
}

bool slot_swap_note(struct segment *segment, slot_id id, enum slot_note note, uint64_t *expected,
                    uint64_t value)
{
        return atomic_compare_exchange_strong(wide_note(slot_at(segment, id), note), expected, value);
}
