/* SPDX-License-Identifier: Apache-2.0 */
/* Getting a mount of a chain's flattened image, in the cheapest way that still shares its superblock. */
#pragma once

#include "content/flattened.h"

/*
 * Returns a descriptor of a detached mount, for an overlay of the layer `owned`. Other overlays may be made
 * on the same mount, unless it is to be `exclusive`. The other arguments are as for flattened_open().
 */
int image_mount_open(lamina_store *store, slot_id owned, slot_id top, const struct lower_trees *trees,
                     bool exclusive);
