/* SPDX-License-Identifier: Apache-2.0 */
/* Telling watchers. An entry's owner does so before it lets go, which keeps that entry's events in order. */
#pragma once

#include "core/store.h"

/*
 * In the ring. The keyspace and the name follow, each with its NUL. Then may come an enum event_labels in one
 * byte, and labels as in a record, which release 1.0 ignores.
 */
struct event_head {
        uint64_t usec;
        uint64_t id;
        uint32_t type;
        uint32_t kind;
};

enum event_labels {
        EVENT_LABELS_SOME = 1,
        EVENT_LABELS_ALL = 2,
};

void event_want_labels(lamina_store *store);

/* Takes the kind, the keyspace and the name from `record`, and the labels from the segment. */
void event_emit(lamina_store *store, enum lamina_event_type type, slot_id id, const struct record *record);

void event_layer_added(lamina_store *store, slot_id id, const struct record *record);

/* Says so once, and only of a layer that watchers know. */
void event_layer_gone(lamina_store *store, slot_id id, const struct record *record);

void event_lost(lamina_store *store);
