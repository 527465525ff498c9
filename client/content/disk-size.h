/* SPDX-License-Identifier: Apache-2.0 */
/* The disk that a committed layer really takes, which is what budgets go by. */
#pragma once

#include "core/entry.h"

/* Walks the files of an imported layer, in both its forms. A file counts whoever else shares it. */
uint64_t content_measure(const lamina_store *store, slot_id id);

/* The same from its record. A layer that the first release imported is measured once, and then its record has
 * it. */
uint64_t content_disk_size(lamina_store *store, const struct entry *layer);
