/* SPDX-License-Identifier: Apache-2.0 */
/* The name index: hash chains through the slots, with a mutex for each stripe of buckets. Private to shm/. */
#pragma once

#include <stddef.h>

#include "shm/segment.h"

/* Links the node at `position` of a slot whose draft has the name `key`, unless another slot has that name.
 */
int index_insert(struct segment *segment, slot_id id, unsigned position, const void *key, size_t key_size,
                 slot_id *ret_rival);

/* Unlinks the node if it is linked. */
int index_remove(struct segment *segment, slot_id id, unsigned position);
