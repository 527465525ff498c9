/* SPDX-License-Identifier: Apache-2.0 */
/* Finding cells and names that belong to nothing. Only a slot's owner gets an answer that is certain. */
#pragma once

#include "shm/slot.h"

/* Adds to `counts[i]` the cells that the slot at `first` + i has, for i below `n`. Reads every cell. */
void audit_count_cells(const struct segment *segment, uint32_t first, uint32_t n, uint32_t *counts);

/* Whether the slot has just the cells and the name that its data needs, and without data, nothing at all. */
bool audit_is_tidy(const struct segment *segment, uint32_t index, uint32_t n_cells);

/* For the owner: makes it so. */
int audit_tidy(struct segment *segment, slot_id id);

/* As slot_reserve(), for the slot at `index`. -EBUSY unless that is free. */
int audit_reserve(struct segment *segment, uint32_t index, slot_id *ret);

/* Gives back such a slot just as it was found. */
void audit_unreserve(struct segment *segment, slot_id id);
