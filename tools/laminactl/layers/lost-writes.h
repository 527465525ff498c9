/* SPDX-License-Identifier: Apache-2.0 */
/* A layer with a size limit takes writes that a full disk under it then drops. Its unmount finds that out. */
#pragma once

#include "laminactl.h"

/* For after an unmount. Returns 0, or an exit status if the layer has lost writes. */
int lost_writes_check(lamina_store *store, uint64_t layer_id);
