/* SPDX-License-Identifier: Apache-2.0 */
/* The disk that a committed layer really takes, which is what budgets go by. */
#pragma once

#include "core/entry.h"

/* From its record. A layer that the first release imported is measured once, and then its record has it. */
uint64_t content_disk_size(lamina_store *store, const struct entry *layer);
