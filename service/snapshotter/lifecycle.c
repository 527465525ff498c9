/* SPDX-License-Identifier: Apache-2.0 */
/* The calls that make, commit and remove snapshots. */
#include <string.h>

#include "differ.h"
#include "log.h"
#include "prefetch.h"
#include "snapshots.h"

/* A new snapshot, as Prepare or View asks for it. */
struct draft {
        char name[KEY_SIZE];
        struct lamina_info parent; /* all zeros for none */
        struct labels labels;
        bool is_for_unpacking;
};

static void draft_clear(struct draft *draft)
{
        labels_clear(&draft->labels);
}

static int draft_read(struct grpc_call *call, const struct snapshots *snapshots,
                      const Wire__CreateRequest *request, struct draft *draft)
{
        if (snapshots_name(call, request->key, draft->name) < 0)
                return -1;

        if (request->parent[0]) {
                if (snapshots_find(call, snapshots, request->parent, &draft->parent, NULL) < 0)
                        return -1;
                if (draft->parent.kind != LAMINA_KIND_COMMITTED)
                        return grpc_call_fail(call, GRPC_INVALID_ARGUMENT,
                                              "parent \"%s\" is not a committed snapshot", request->parent);
        }

        if (labels_from_wire(call, request->labels, request->n_labels, &draft->labels) < 0)
                return -1;

        draft->is_for_unpacking =
                key_is_for_unpacking(request->key) || labels_get(&draft->labels, LABEL_CHAIN_ID);
        return snapshots_check_id_maps(call, &draft->labels);
}

/* containerd blocks Prepare while it removes, so the tree is deleted in the background. */
static int remove_by_id(const struct snapshots *snapshots, uint64_t id)
{
        struct lamina_remove_options options = {
                .struct_size = sizeof(options),
                .flags = LAMINA_REMOVE_CHILDLESS | LAMINA_REMOVE_DEFER,
                .id = id,
        };
        int r = lamina_remove(snapshots->store, NULL, &options);

        if (r >= 0)
                differ_forget(snapshots->differ, id);
        return r;
}

static int create(struct grpc_call *call, const struct snapshots *snapshots, const struct draft *draft,
                  uint64_t flags)
{
        _cleanup_layer_ lamina_layer *layer = NULL;
        struct lamina_create_options options = {
                .struct_size = sizeof(options),
                .flags = flags,
                .labels = draft->labels.items,
                .n_labels = draft->labels.n,
                .parent_id = draft->parent.id,
        };
        int r;

        r = lamina_create(snapshots->store, draft->name, NULL, &options, &layer);
        if (r < 0)
                return snapshots_fail(call, r);

        /* A client that gets no mount, perhaps because it has cancelled, expects no snapshot. */
        r = snapshots_send_first_mount(call, snapshots, layer, &draft->labels);
        if (r < 0 && remove_by_id(snapshots, lamina_layer_id(layer)) < 0)
                log_warning("%s", lamina_last_error());
        if (r >= 0 && draft->is_for_unpacking)
                write_behind_follow(snapshots->write_behind, layer);
        return r;
}

/* containerd downloads no blob for a layer that it is given, and Docker would then save the image without it.
 */
static bool may_share(const struct settings *settings, const char *key)
{
        return settings->sharing == SHARING_DEFAULT ? !key_is_from_docker(key)
                                                    : settings->sharing == SHARING_YES;
}

/* On this answer containerd looks for a committed snapshot with the label and the parent, and unpacks
 * nothing. */
static int share(struct grpc_call *call, const struct snapshots *snapshots, const struct draft *draft,
                 lamina_layer *imported)
{
        struct lamina_snapshot_options options = {
                .struct_size = sizeof(options),
                .labels = draft->labels.items,
                .n_labels = draft->labels.n,
        };
        int r;

        r = lamina_alias(snapshots->store, draft->name, draft->parent.id ? draft->parent.name : NULL,
                         lamina_layer_id(imported), &options);
        if (r < 0)
                return snapshots_fail(call, r);

        return grpc_call_fail(call, GRPC_ALREADY_EXISTS, "the store has layer %s",
                              lamina_layer_chain_id(imported));
}

int snapshots_prepare(struct grpc_call *call, const void *message, void *userdata)
{
        _cleanup_(draft_clear) struct draft draft = {};
        _cleanup_layer_ lamina_layer *imported = NULL;
        const struct snapshots *snapshots = userdata;
        const Wire__CreateRequest *request = message;
        const char *chain_id;

        if (draft_read(call, snapshots, request, &draft) < 0)
                return -1;

        chain_id = labels_get(&draft.labels, LABEL_CHAIN_ID);
        if (!chain_id || !may_share(snapshots->settings, request->key))
                return create(call, snapshots, &draft, 0);

        if (!snapshots->prefetcher)
                imported = snapshots_get_imported(snapshots->native, chain_id);
        else if (prefetcher_get(snapshots->prefetcher, call, &draft.labels, chain_id, &draft.parent,
                                &imported) < 0)
                return -1;

        return imported ? share(call, snapshots, &draft, imported) : create(call, snapshots, &draft, 0);
}

int snapshots_view(struct grpc_call *call, const void *request, void *userdata)
{
        _cleanup_(draft_clear) struct draft draft = {};
        const struct snapshots *snapshots = userdata;

        if (draft_read(call, snapshots, request, &draft) < 0)
                return -1;

        return create(call, snapshots, &draft, LAMINA_CREATE_VIEW);
}

static int send_empty(struct grpc_call *call)
{
        Wire__Empty response = WIRE__EMPTY__INIT;

        return grpc_call_send(call, &response.base);
}

/* containerd 2 may name a parent at Commit, to move a snapshot onto it. */
static int check_same_parent(struct grpc_call *call, const struct snapshots *snapshots,
                             const Wire__CommitRequest *request, uint64_t parent_id)
{
        struct lamina_info parent;

        if (!request->parent[0])
                return 0;

        if (snapshots_find(call, snapshots, request->parent, &parent, NULL) < 0)
                return -1;
        if (parent.id != parent_id)
                return grpc_call_fail(
                        call, GRPC_INVALID_ARGUMENT,
                        "cannot commit \"%s\" onto another parent (do not declare the capability \"rebase\")",
                        request->key);
        return 0;
}

/* If we die between the two steps, containerd has not heard of the alias, and its collector removes that. */
static int replace_with_alias(const struct snapshots *snapshots, const struct lamina_info *snapshot,
                              const char *name, lamina_layer *applied, struct labels *labels)
{
        struct lamina_snapshot_options options = { .struct_size = sizeof(options), .labels = labels->items };
        struct lamina_info parent = { .struct_size = sizeof(parent) };
        int r;

        labels->items[labels->n++] = (struct lamina_label){ LABEL_APPLIED, lamina_layer_chain_id(applied) };
        options.n_labels = labels->n;

        r = snapshot->parent_id != 0 ? lamina_stat_id(snapshots->store, snapshot->parent_id, &parent) : 0;
        if (r >= 0)
                r = lamina_alias(snapshots->store, name, parent.id ? parent.name : NULL,
                                 lamina_layer_id(applied), &options);
        return r < 0 ? r : remove_by_id(snapshots, snapshot->id);
}

int snapshots_commit(struct grpc_call *call, const void *message, void *userdata)
{
        _cleanup_layer_ lamina_layer *layer = NULL, *applied = NULL;
        _cleanup_labels_ struct labels labels = {};
        struct lamina_snapshot_options options = { .struct_size = sizeof(options) };
        const struct snapshots *snapshots = userdata;
        const Wire__CommitRequest *request = message;
        struct lamina_info info;
        char name[KEY_SIZE];
        int r;

        if (snapshots_name(call, request->name, name) < 0 ||
            snapshots_find(call, snapshots, request->key, &info, &layer) < 0)
                return -1;
        if (info.kind != LAMINA_KIND_ACTIVE)
                return grpc_call_fail(call, GRPC_FAILED_PRECONDITION,
                                      "cannot commit \"%s\": it is not an active snapshot", request->key);
        if (strcmp(name, info.name) == 0)
                return grpc_call_fail(call, GRPC_ALREADY_EXISTS, "cannot commit \"%s\" under its own key",
                                      request->key);
        if (check_same_parent(call, snapshots, request, info.parent_id) < 0 ||
            labels_from_wire(call, request->labels, request->n_labels, &labels) < 0 ||
            differ_get_applied(call, snapshots, layer, &applied) < 0)
                return -1;

        options.labels = labels.items;
        options.n_labels = labels.n;
        r = applied ? replace_with_alias(snapshots, &info, name, applied, &labels)
                    : lamina_seal(layer, name, &options);
        return r < 0 ? snapshots_fail(call, r) : send_empty(call);
}

int snapshots_remove(struct grpc_call *call, const void *message, void *userdata)
{
        const struct snapshots *snapshots = userdata;
        const Wire__KeyRequest *request = message;
        struct lamina_info info;
        int r;

        if (snapshots_find(call, snapshots, request->key, &info, NULL) < 0)
                return -1;

        r = remove_by_id(snapshots, info.id);
        if (r == -ENOTEMPTY)
                return grpc_call_fail(call, GRPC_FAILED_PRECONDITION,
                                      "cannot remove \"%s\": it is the parent of another snapshot",
                                      request->key);
        return r < 0 ? snapshots_fail(call, r) : send_empty(call);
}

int snapshots_cleanup(struct grpc_call *call, _unused_ const void *request, void *userdata)
{
        const struct snapshots *snapshots = userdata;
        int r;

        /* Reaping takes over what a killed service had left to delete. */
        r = lamina_store_reap(snapshots->store);
        if (r >= 0)
                r = lamina_store_drain(snapshots->store);
        return r < 0 ? snapshots_fail(call, r) : send_empty(call);
}
