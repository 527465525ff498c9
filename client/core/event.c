/* SPDX-License-Identifier: Apache-2.0 */
#include "core/event.h"

#include <string.h>

#include "core/entry.h"
#include "shm/ring.h"
#include "shm/wait.h"

static_assert(sizeof(struct event_head) + KEY_SIZE_MAX <= RING_ENTRY_MAX, "an event must fit in the ring");

void event_emit(lamina_store *store, enum lamina_event_type type, slot_id id, const struct record *record)
{
        const struct event_head head = { clock_usec(CLOCK_REALTIME), id, type, record->kind };
        char buffer[RING_ENTRY_MAX], *end;

        end = mempcpy(buffer, &head, sizeof(head));
        end = stpcpy(end, record->keyspace ?: "") + 1;
        end = stpcpy(end, record->name ?: "") + 1;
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
