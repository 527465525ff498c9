/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Lasting mounts that were made in our mount namespace go with it, but the store would go on counting them.
 * Those that the service made for it would even stay.
 */
#pragma once

#include <lamina.h>

void lasting_mounts_end(lamina_store *store, uint64_t layer_id);

/* For all layers that the kernel shows as mounted, in a time that does not depend on how many the store has.
 */
void lasting_mounts_end_all(lamina_store *store);
