/* SPDX-License-Identifier: Apache-2.0 */
#include "core/event.h"

#include <string.h>

#include "core/entry.h"
#include "records/labels.h"
#include "shm/client.h"
#include "shm/ring.h"
#include "shm/wait.h"

static_assert(sizeof(struct event_head) + KEY_SIZE_MAX < RING_ENTRY_MAX, "an event must fit in the ring");

void event_want_labels(lamina_store *store)
{
        atomic_store(store_variable(store, VARIABLE_EVENT_LABELS), true);
}

/* The other events name a tag, an image or a setting, and the labels of their `id` would be another's. */
static bool is_about_layer(enum lamina_event_type type, slot_id id)
{
        return id != 0 && type >= LAMINA_EVENT_ADDED && type <= LAMINA_EVENT_CHANGED;
}

/* Not from the caller's record, which may have been read without them. Returns the new end. */
static char *append_labels(const lamina_store *store, slot_id id, char *end, size_t room)
{
        ENTRY(layer);
        KEEP_ERROR();
        size_t size;

        if (entry_load(store, id, &layer) < 0)
                return end;

        size = labels_copy_fitting(layer.record.labels, end + 1, room - 1);
        *end = size == layer.record.labels.size ? EVENT_LABELS_ALL : EVENT_LABELS_SOME;
        return end + 1 + size;
}

void event_emit(lamina_store *store, enum lamina_event_type type, slot_id id, const struct record *record)
{
        const struct event_head head = { clock_usec(CLOCK_REALTIME), id, type, record->kind };
        char buffer[RING_ENTRY_MAX], *end;

        end = mempcpy(buffer, &head, sizeof(head));
        end = stpcpy(end, record->keyspace ?: "") + 1;
        end = stpcpy(end, record->name ?: "") + 1;
        if (atomic_load(store_variable(store, VARIABLE_EVENT_LABELS)) && ring_is_watched(store->segment) &&
            is_about_layer(type, id))
                end = append_labels(store, id, end, buffer + sizeof(buffer) - end);
        ring_write(store->segment, buffer, end - buffer);
}

void event_layer_added(lamina_store *store, slot_id id, const struct record *record)
{
        entry_mark(store, id, MARK_ANNOUNCED, 0);
        event_emit(store, LAMINA_EVENT_ADDED, id, record);
}

void event_layer_gone(lamina_store *store, slot_id id, const struct record *record)
{
        if (!(entry_marks(store, id) & MARK_ANNOUNCED))
                return;

        event_emit(store, LAMINA_EVENT_REMOVED, id, record);
        entry_mark(store, id, 0, MARK_ANNOUNCED);
        client_count(store->segment, COUNTER_REMOVES, 1);
}

void event_lost(lamina_store *store)
{
        event_emit(store, LAMINA_EVENT_LOST, 0, &(struct record){ 0 });
}

const char *lamina_event_name(uint32_t type)
{
        static const char *const names[] = {
                [LAMINA_EVENT_LOST] = "lost",           [LAMINA_EVENT_ADDED] = "added",
                [LAMINA_EVENT_REMOVED] = "removed",     [LAMINA_EVENT_MOUNTED] = "mounted",
                [LAMINA_EVENT_UNMOUNTED] = "unmounted", [LAMINA_EVENT_CHANGED] = "changed",
                [LAMINA_EVENT_TAGGED] = "tagged",       [LAMINA_EVENT_UNTAGGED] = "untagged",
                [LAMINA_EVENT_EVICTED] = "evicted",
        };

        return type < ELEMENTSOF(names) ? names[type] : NULL;
}
