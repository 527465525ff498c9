/* SPDX-License-Identifier: Apache-2.0 */
/* Names, and what a ref stands for. Takes no lock and makes no system call. */
#pragma once

#include "core/entry.h"

struct resolved {
        slot_id tag;        /* 0 unless the ref is a tag */
        slot_id image;      /* 0 unless it is a tag or an image digest */
        slot_id layer;      /* 0 for an image with no layers */
        struct entry entry; /* the layer's, as from entry_peek() */
};

int name_check(const char *name);

/* Refuses a name for a new layer that would hide a tag. */
int name_check_hides_no_tag(const lamina_store *store, const char *name);

int resolve(const lamina_store *store, const char *ref, struct resolved *ret);

/* The same, and refuses an image with no layers. */
int resolve_layer(const lamina_store *store, const char *ref, struct resolved *ret);

/* Finds a layer by its id; with `removed_too`, also one that only holders or children still keep. */
int resolve_id(const lamina_store *store, slot_id id, bool removed_too, struct entry *ret);
