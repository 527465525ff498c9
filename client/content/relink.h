/* SPDX-License-Identifier: Apache-2.0 */
/* Damage to a data file is damage to each layer that shares it, so healing one of them must reach the rest.
 */
#pragma once

#include "core/store.h"

/*
 * Wherever another layer shares a data file of `id` that `fresh`, its new copy, could not share, it gets the
 * new file instead. The caller owns both.
 */
int relink_others(lamina_store *store, slot_id id, slot_id fresh);
