/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Links: the references that a slot has on up to two others, such as a child's on its parent.
 *
 * A thousand creates on one base must not queue for it, so adding a link neither locks nor counts in the
 * target. The price is a search of all links when something is about to die, which a remembered witness
 * spares for as long as it lives.
 */
#pragma once

#include "shm/segment.h"

#define N_LINKS 2

/*
 * Links a slot that the caller owns to `target`. -ENOENT if that is gone, or hidden and `hidden_too` is not
 * set; -EINVAL if it is a leaf; -EBUSY while it is being removed. After a failure too, the link must be
 * dropped: it may have kept a slot from being collected.
 */
int link_add(struct segment *segment, slot_id id, unsigned position, slot_id target, bool hidden_too);

/* Links without a check, while the segment is not yet published. */
void link_restore(struct segment *segment, slot_id id, unsigned position, slot_id target);

/* The index that a link points to, or 0. */
uint32_t link_get(const struct segment *segment, slot_id id, unsigned position);

/* Returns the index that it pointed to, or 0. The caller calls slot_collect() on whatever is there. */
uint32_t link_drop(struct segment *segment, slot_id id, unsigned position);

/* Whether either link of the slot at `index` points to `target`. */
bool link_exists(const struct segment *segment, uint32_t index, slot_id target);

/* The lowest index above `after` of a slot that links to `target`, or 0. */
uint32_t link_next(const struct segment *segment, slot_id target, uint32_t after);

/* For slot_collect(): whether the witness still links to `target`, and whether any slot does. */
bool link_witnessed(const struct segment *segment, slot_id target);
bool link_search(struct segment *segment, slot_id target);
