/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The setting "pull". containerd asks for an image's layers one by one. At the first that is missing, a
 * thread pulls all of them at once, and each Prepare waits for its own.
 *
 * Nothing but that thread's handle keeps a layer until a snapshot uses it. So what containerd does not take
 * goes when the pull is abandoned, or when the service dies.
 */
#pragma once

#include <lamina.h>

#include "snapshots.h"

int prefetcher_new(lamina_store *native, const struct settings *settings, struct prefetcher **ret);

/* Cancels the pulls, and waits for them. No call may be running. Accepts NULL. */
void prefetcher_free(struct prefetcher *prefetcher);

/*
 * Takes the layer `chain_id`, from the store or from a pull of the image that the labels name. `parent` is
 * the snapshot below, or all zeros. `*ret` is NULL if containerd must download the layer itself. Fails only
 * if the call is cancelled.
 */
int prefetcher_get(struct prefetcher *prefetcher, struct grpc_call *call, const struct labels *labels,
                   const char *chain_id, const struct lamina_info *parent, lamina_layer **ret);
