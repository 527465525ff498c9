/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Noticing that the table was changed by something other than a client, as when a backup is restored. The
 * disk is the truth, so the segment must then be built anew.
 *
 * Each client that leaves notes the table's ctime in the segment. While that stays, attaching reads no
 * record.
 */
#pragma once

#include "core/store.h"
#include "kernel/host.h"

void restored_note_table(lamina_store *store);

/* Makes no system call. It is also true while clients are writing, and after one was killed. */
bool restored_is_possible(struct segment *segment, const struct file_location *table);

/* Certain only while no client is attached. May read the whole table. Damage does not count: a check mends
 * that. */
bool restored_is_certain(const lamina_store *store, struct segment *segment,
                         const struct file_location *table);
