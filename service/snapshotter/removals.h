/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Removals that have been answered, but have not reached the disk yet.
 *
 * containerd removes snapshots only while it collects garbage: after its own database has durably forgotten
 * them, one at a time, with every Prepare blocked, and with a Cleanup at the end. A flush for each would be
 * most of that pause. So they share flushes in the background, and whatever could tell waits for them. One
 * that a crash undoes is garbage still, and the next collection repeats it.
 */
#pragma once

#include <lamina.h>
#include <stdbool.h>

struct removals;

int removals_new(lamina_store *store, struct removals **ret);

/* Finishes those that were begun. Accepts NULL. */
void removals_free(struct removals *removals);

/* Returns false if the layer might refuse to go, or too many wait already: then use removal_run(). */
bool removals_begin(struct removals *removals, const struct lamina_info *layer);

/* Waits for those begun so far: of the layer `name`, or with NULL of any. */
void removals_await(struct removals *removals, const char *name);

/* Whether one has failed since this was last asked. The log has the cause. */
bool removals_take_failure(struct removals *removals);

/* Removes a snapshot durably, and leaves its tree to be deleted in the background. */
int removal_run(lamina_store *store, uint64_t id);
