/* SPDX-License-Identifier: Apache-2.0 */
/* Whether an arriving layer stands for the same tar as the real one. The caller keeps both alive. */
#pragma once

#include "core/store.h"

/* For whoever has found that it does. This only spares a comparison, so it cannot fail. */
void arriving_confirm(const lamina_store *store, slot_id id);

/*
 * Returns 1 if each arriving layer of the chain `top` has the headers, and the digests of the files, of its
 * counterpart in the chain `real`, and else 0. Reads all of each real layer whose arriving one is not
 * confirmed.
 */
int arriving_compare(const lamina_store *store, slot_id top, slot_id real);
