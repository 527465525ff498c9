/* SPDX-License-Identifier: Apache-2.0 */
/*
 * containerd's snapshot calls, in terms of layers. A snapshot is a pinned layer in the keyspace, and the
 * service remembers nothing between calls that it could not do without: that is why it may be killed at any
 * time.
 *
 * Functions that take a call set its status when they fail.
 */
#pragma once

#include <lamina.h>

#include "common/cleanup.h"
#include "grpc.h"
#include "key.h"
#include "settings.h"
#include "snapshots.pb-c.h"
#include "write-behind.h"

/* On a Prepare for unpacking a layer: the ChainID that it will have. */
#define LABEL_CHAIN_ID "containerd.io/snapshot.ref"

struct snapshots {
        lamina_store *store;  /* in this containerd's keyspace */
        lamina_store *native; /* only for finding imported layers to share */
        const struct settings *settings;
        struct write_behind *write_behind;
        struct differ *differ;
        struct prefetcher *prefetcher; /* NULL without the setting "pull" */
        bool metacopy_by_default;
        bool redirect_by_default;
};

grpc_handler snapshots_prepare, snapshots_view, snapshots_mounts, snapshots_commit, snapshots_remove,
        snapshots_stat, snapshots_update, snapshots_list, snapshots_usage, snapshots_cleanup;

static inline void lamina_releasep(lamina_layer **layer)
{
        lamina_release(*layer);
}

#define _cleanup_layer_ _cleanup_(lamina_releasep)

/* lookup.c */

/* Reports the library's last error, whose code was `code`. */
void snapshots_set_status(struct grpc_call *call, int code);
#define snapshots_fail(call, code) (snapshots_set_status(call, code), -1)

/* The name for a new snapshot. */
int snapshots_name(struct grpc_call *call, const char *key, char name[KEY_SIZE]);

/* Finds a snapshot by its exact key, and never a native layer. `ret_layer` may be NULL. */
int snapshots_find(struct grpc_call *call, const struct snapshots *snapshots, const char *key,
                   struct lamina_info *info, lamina_layer **ret_layer);

/*
 * Takes the layer with this ChainID, if the store has a sound one. Only an import gives a layer a ChainID,
 * which it computes: what a containerd says of its own snapshots is never more than a label.
 */
lamina_layer *snapshots_get_imported(lamina_store *native, const char *chain_id);

/* labels.c */

struct labels {
        struct lamina_label *items;
        size_t n;
};

#define _cleanup_labels_ _cleanup_(labels_clear)

void labels_clear(struct labels *labels);

/* Borrows the strings, and leaves out empty values, which to containerd are no labels. Leaves room for one
 * more. */
int labels_from_wire(struct grpc_call *call, Wire__Label *const *wire, size_t n, struct labels *ret);

/* A snapshot's own. */
int labels_of(struct grpc_call *call, const struct snapshots *snapshots, uint64_t id, struct labels *ret);

/* NULL if there is none. */
const char *labels_get(const struct labels *labels, const char *key);

/* mounts.c */

void snapshots_read_overlay_defaults(struct snapshots *snapshots);

/* Refuses id-mapping labels that are malformed. */
int snapshots_check_id_maps(struct grpc_call *call, const struct labels *labels);

/* Readies a new snapshot's directories for containerd, and sends its mount. */
int snapshots_send_first_mount(struct grpc_call *call, const struct snapshots *snapshots, lamina_layer *layer,
                               const struct labels *labels);
