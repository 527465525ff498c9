/* SPDX-License-Identifier: Apache-2.0 */
/* What takes the disk, from the records alone. */
#pragma once

#include "core/store.h"

/* `space` is the caller's struct, of any release. */
int space_measure(lamina_store *store, lamina_space_item_fn report, void *userdata,
                  struct lamina_space *space);
