/* SPDX-License-Identifier: Apache-2.0 */
/* What a rebuild finds on the disk without a record: left by a power cut, or by clients of a lost segment. */
#pragma once

#include "core/store.h"

/* Calls `visit` for each directory in layers/ that is named after an id. */
int orphans_each_directory(const lamina_store *store,
                           int (*visit)(void *userdata, const char *name, slot_id id, bool is_volatile),
                           void *userdata);

/* Deletes those from before the rebuild that belong to no entry. Safe beside any other work, and itself. */
int orphans_remove(lamina_store *store);
