/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A layer with a size limit has a filesystem of its own, in a sparse file in its directory. That filesystem
 * holds the layer's `fs` and `work`, and is mounted for as long as something uses it.
 */
#pragma once

#include "base/tree.h"
#include "records/record.h"
#include "store/store.h"

#define LAYER_VOLUME "volume"

/* Says why, if this process could not enforce such a limit. */
int volume_check(uint64_t size_limit);

/* For the owner of a new layer, before its record is saved. */
int volume_create(lamina_store *store, slot_id id, const struct record *record);

/* Returns a descriptor of a new detached mount of it. All its mounts share one superblock. */
int volume_open(const lamina_store *store, slot_id id);

int volume_usage(const lamina_store *store, slot_id id, struct tree_usage *ret);
