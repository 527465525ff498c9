/* SPDX-License-Identifier: Apache-2.0 */
/*
 * containerd's proxy differ. containerd has downloaded a layer's blob and prepared a snapshot, and calls
 * Apply to unpack the one into the other. We import the blob as a layer of its own instead, and Commit then
 * puts an alias of that layer in the snapshot's place. The snapshot itself stays empty.
 *
 * Between the two calls only a handle keeps the layer. A label on the snapshot outlasts the service, so that
 * after a restart Commit fails, and never takes the empty snapshot for the layer.
 */
#pragma once

#include "snapshots.h"

/* The ChainID of the layer that Apply has made for a snapshot. */
#define LABEL_APPLIED "lamina.applied"

int differ_new(struct differ **ret);

/* Accepts NULL. */
void differ_free(struct differ *differ);

grpc_handler differ_apply;

/* Fails for a snapshot that stands for a layer, since its directories do not show that layer. */
int differ_refuse_applied(struct grpc_call *call, const struct snapshots *snapshots,
                          const struct lamina_info *snapshot);

/* Takes the layer that a snapshot stands for. `*ret` stays NULL for an ordinary snapshot. */
int differ_get_applied(struct grpc_call *call, const struct snapshots *snapshots, lamina_layer *snapshot,
                       lamina_layer **ret);

/* Drops the handle, if any, that Apply took for this snapshot. */
void differ_forget(struct differ *differ, uint64_t snapshot_id);
