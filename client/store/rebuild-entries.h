/* SPDX-License-Identifier: Apache-2.0 */
/* Filling an unpublished segment from the records. Damage costs the damaged entry at most. */
#pragma once

#include "core/store.h"

/*
 * With `rebooted`, what was written without a flush is dropped or distrusted. With `copied`, mounts are
 * dropped, since they are the original's. What this writes may not be flushed yet. Gives the highest
 * generation that the disk knows.
 */
int rebuild_entries(lamina_store *store, bool rebooted, bool copied, uint64_t *ret_highest);

/* Deletes the files of large records that are not current. What rebuild_entries() wrote must be durable by
 * now.
 */
void rebuild_drop_stale_overflow(lamina_store *store);
