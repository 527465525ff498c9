/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Changing an active layer's record and emptying its directory, as if in one step:
 *
 *      1. A fresh directory is made in a scratch slot, which has no record.
 *      2. The record is changed, and gets RECORD_RESETTING and the kind of a view. This decides it.
 *      3. The two directories change places.
 *      4. The record becomes an active layer's again, and the scratch slot is deleted with the old files.
 *
 * A layer in memory keeps its tmpfs: in step 3 only the init layers change places, and the tmpfs is emptied.
 *
 * If the disk has no room for step 1, then 2 comes first, and the old changes are deleted where they are.
 *
 * After a crash between 2 and 4, whoever next needs the upper directory does 1, 3 and 4. Until then the layer
 * is a view of its new parent, which is the right tree, also to a release that knows nothing of this.
 */
#pragma once

#include "core/entry.h"

/*
 * For the owner of a layer that is not mounted, and is linked to both parents. After a failure that leaves
 * the old record, the old files are untouched.
 */
int reset_layer(lamina_store *store, slot_id id, const struct record *record);

/* Finishes a reset that was cut short, if there is one. The second is for the layer's owner. */
int reset_finish(lamina_store *store, slot_id id);
int reset_finish_owned(lamina_store *store, slot_id id);
