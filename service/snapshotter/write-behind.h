/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Sends a layer's files to the disk while containerd is still unpacking it. containerd calls Commit inside
 * its one write transaction, so whatever Commit has left to flush holds up all of containerd's other writes.
 *
 * This only saves time, and so reports no failure: the flush that counts is still Commit's.
 */
#pragma once

#include <lamina.h>

struct write_behind;

int write_behind_new(lamina_store *store, struct write_behind **ret);

/* Ends its threads. Accepts NULL. */
void write_behind_free(struct write_behind *writer);

/* Follows an active layer until it is committed or removed. */
void write_behind_follow(struct write_behind *writer, lamina_layer *layer);
