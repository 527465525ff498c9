/* SPDX-License-Identifier: Apache-2.0 */
/* Evicting on request. A dry run makes the same plan, and skips only the evictions. */
#pragma once

#include "core/store.h"

/* `result` is full-sized, and starts zeroed. */
int prune_store(lamina_store *store, const struct lamina_prune_options *options,
                struct lamina_prune_result *result);
