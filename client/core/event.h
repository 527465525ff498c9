/* SPDX-License-Identifier: Apache-2.0 */
/* Telling watchers. An entry's owner does so before it lets go, which keeps that entry's events in order. */
#pragma once

#include "core/store.h"

/* In the ring. The keyspace and the name follow, each with its NUL. */
struct event_head {
        uint64_t usec;
        uint64_t id;
        uint32_t type;
        uint32_t kind;
};

/* Takes the kind, the keyspace and the name from `record`. */
void event_emit(lamina_store *store, enum lamina_event_type type, slot_id id, const struct record *record);

void event_layer_added(lamina_store *store, slot_id id, const struct record *record);

/* Says so once, and only of a layer that watchers know. */
void event_layer_gone(lamina_store *store, slot_id id, const struct record *record);

void event_lost(lamina_store *store);
