/* SPDX-License-Identifier: Apache-2.0 */
/* The calls that describe snapshots and change their labels. */
#include <string.h>

#include "common/buffer.h"
#include "differ.h"
#include "filter.h"
#include "snapshots.h"

#define LABEL_PATH_PREFIX "labels."

/* An Info message, and what it points to. */
struct description {
        Wire__Info info;
        Wire__Timestamp created, updated;
        char key[KEY_SIZE], parent[KEY_SIZE];
        struct labels labels;
        Wire__Label *entries;
};

static void description_clear(struct description *description)
{
        labels_clear(&description->labels);
        free(description->entries);
        free(description->info.labels);
}

static Wire__Timestamp timestamp(uint64_t usec)
{
        Wire__Timestamp time = WIRE__TIMESTAMP__INIT;

        time.seconds = (int64_t) (usec / 1000000);
        time.nanos = (int32_t) (usec % 1000000 * 1000);
        return time;
}

static int describe_labels(struct description *description)
{
        const struct labels *labels = &description->labels;
        Wire__Info *info = &description->info;

        description->entries = calloc(labels->n + 1, sizeof(Wire__Label));
        info->labels = calloc(labels->n + 1, sizeof(Wire__Label *));
        if (!description->entries || !info->labels)
                return -ENOMEM;

        for (size_t i = 0; i < labels->n; i++) {
                Wire__Label *entry = &description->entries[i];

                wire__label__init(entry);
                entry->key = (char *) labels->items[i].key;
                entry->value = (char *) labels->items[i].value;
                info->labels[info->n_labels++] = entry;
        }
        return 0;
}

/* Returns 0, and sets no status, if the snapshot has been removed meanwhile. */
static int describe(struct grpc_call *call, const struct snapshots *snapshots, uint64_t id,
                    struct description *description)
{
        struct lamina_info layer = { .struct_size = sizeof(layer) },
                           parent = { .struct_size = sizeof(parent) };
        Wire__Info *info = &description->info;
        int r;

        r = lamina_stat_id(snapshots->store, id, &layer);
        if (r >= 0 && layer.parent_id != 0)
                r = lamina_stat_id(snapshots->store, layer.parent_id, &parent);
        if (r >= 0)
                r = lamina_get_labels(snapshots->store, id, &description->labels.items,
                                      &description->labels.n);
        if (r == -ENOENT || (layer.flags & LAMINA_INFO_REMOVED))
                return 0;
        if (r < 0)
                return snapshots_fail(call, r);

        key_from_name(layer.name, description->key);
        key_from_name(parent.name, description->parent);
        description->created = timestamp(layer.created_usec);
        description->updated = timestamp(layer.updated_usec);

        wire__info__init(info);
        info->name = description->key;
        info->parent = description->parent;
        info->kind = layer.kind == LAMINA_KIND_ACTIVE ? WIRE__KIND__ACTIVE
                     : layer.kind == LAMINA_KIND_VIEW ? WIRE__KIND__VIEW
                                                      : WIRE__KIND__COMMITTED;
        info->created = &description->created;
        info->updated = &description->updated;
        return describe_labels(description) < 0 ? grpc_call_out_of_memory(call) : 1;
}

static int send_description(struct grpc_call *call, struct description *description)
{
        Wire__InfoResponse response = WIRE__INFO_RESPONSE__INIT;

        response.info = &description->info;
        return grpc_call_send(call, &response.base);
}

static int send_info(struct grpc_call *call, const struct snapshots *snapshots, uint64_t id, const char *key)
{
        _cleanup_(description_clear) struct description description = {};
        int r;

        r = describe(call, snapshots, id, &description);
        if (r == 0)
                return grpc_call_fail(call, GRPC_NOT_FOUND, "snapshot \"%s\" was just removed", key);
        return r < 0 ? r : send_description(call, &description);
}

int snapshots_stat(struct grpc_call *call, const void *message, void *userdata)
{
        const Wire__KeyRequest *request = message;
        struct lamina_info info;

        if (snapshots_find(call, userdata, request->key, &info, NULL) < 0)
                return -1;

        return send_info(call, userdata, info.id, request->key);
}

/* Lists the labels that a mask names, each with its new value or NULL. Returns 1 if it names them all. */
static int apply_mask(struct grpc_call *call, const Wire__Mask *mask, const struct labels *given,
                      struct labels *changes)
{
        bool names_all = false;

        if (!mask || mask->n_paths == 0)
                return 1;

        changes->items = calloc(mask->n_paths, sizeof(*changes->items));
        if (!changes->items)
                return grpc_call_out_of_memory(call);

        for (size_t i = 0; i < mask->n_paths; i++) {
                const char *path = mask->paths[i];

                if (strcmp(path, "labels") == 0) {
                        names_all = true;
                } else if (strncmp(path, LABEL_PATH_PREFIX, strlen(LABEL_PATH_PREFIX)) == 0) {
                        const char *key = path + strlen(LABEL_PATH_PREFIX);

                        changes->items[changes->n++] = (struct lamina_label){ key, labels_get(given, key) };
                } else {
                        return grpc_call_fail(call, GRPC_INVALID_ARGUMENT,
                                              "cannot update the field \"%s\": only labels can change", path);
                }
        }
        return names_all;
}

int snapshots_update(struct grpc_call *call, const void *message, void *userdata)
{
        _cleanup_labels_ struct labels given = {}, changes = {};
        const struct snapshots *snapshots = userdata;
        const Wire__UpdateRequest *request = message;
        struct lamina_info info;
        int r;

        if (!request->info)
                return grpc_call_fail(call, GRPC_INVALID_ARGUMENT, "the request names no snapshot");
        if (snapshots_find(call, snapshots, request->info->name, &info, NULL) < 0 ||
            labels_from_wire(call, request->info->labels, request->info->n_labels, &given) < 0)
                return -1;

        /* Without the differ's label, Commit would seal the empty directory. */
        if (info.kind == LAMINA_KIND_ACTIVE && differ_refuse_applied(call, snapshots, &info) < 0)
                return -1;

        r = apply_mask(call, request->mask, &given, &changes);
        if (r < 0)
                return r;

        if (r > 0)
                r = lamina_set_labels(snapshots->store, info.id, given.items, given.n, LAMINA_LABELS_REPLACE);
        else
                r = lamina_set_labels(snapshots->store, info.id, changes.items, changes.n, 0);
        return r < 0 ? snapshots_fail(call, r) : send_info(call, snapshots, info.id, request->info->name);
}

struct listed {
        uint64_t id;
        uint64_t created_usec;
        bool is_shared;
};

/*
 * After a Prepare that shared a layer, containerd takes the first snapshot listed with that ChainID in its
 * label. That must be the one just made, and not one that merely claims the ChainID.
 */
static int compare_listed(const void *left, const void *right)
{
        const struct listed *a = left, *b = right;

        if (a->is_shared != b->is_shared)
                return b->is_shared - a->is_shared;
        return (a->created_usec < b->created_usec) - (a->created_usec > b->created_usec);
}

static int gather(struct grpc_call *call, const struct snapshots *snapshots, struct buffer *all)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        uint64_t cursor = 0;
        int r;

        while ((r = lamina_layer_next(snapshots->store, 0, &cursor, &info)) > 0) {
                struct listed listed = { info.id, info.created_usec, info.source_id != 0 };

                if (strcmp(info.keyspace, snapshots->settings->keyspace) == 0 &&
                    !buffer_append(all, &listed, sizeof(listed)))
                        return grpc_call_out_of_memory(call);
        }
        if (r < 0)
                return snapshots_fail(call, r);

        if (all->size > 0)
                qsort(all->data, all->size / sizeof(struct listed), sizeof(struct listed), compare_listed);
        return 0;
}

static int send_if_matching(struct grpc_call *call, const struct snapshots *snapshots, uint64_t id,
                            struct filter *filter)
{
        _cleanup_(description_clear) struct description description = {};
        int r;

        r = describe(call, snapshots, id, &description);
        if (r <= 0)
                return r;

        r = filter_match(filter, &description.info);
        if (r < 0)
                return grpc_call_fail(call, GRPC_INVALID_ARGUMENT,
                                      "a filter's regular expression is too complex");
        return r > 0 ? send_description(call, &description) : grpc_call_check(call);
}

int snapshots_list(struct grpc_call *call, const void *message, void *userdata)
{
        _cleanup_(filter_freep) struct filter *filter = NULL;
        _cleanup_(buffer_free) struct buffer all = {};
        const Wire__ListRequest *request = message;
        const struct listed *listed;
        struct filter_error error;
        int r;

        r = filter_parse(request->filters, request->n_filters, &filter, &error);
        if (r == -EINVAL)
                return grpc_call_fail(call, GRPC_INVALID_ARGUMENT, "invalid filter, %s at byte %zu: %s",
                                      error.reason, error.offset, request->filters[error.index]);
        if (r < 0)
                return grpc_call_out_of_memory(call);

        if (gather(call, userdata, &all) < 0)
                return -1;

        listed = (const void *) all.data;
        for (size_t i = 0; i < all.size / sizeof(*listed); i++)
                if (send_if_matching(call, userdata, listed[i].id, filter) < 0)
                        return -1;
        return 0;
}

int snapshots_usage(struct grpc_call *call, const void *message, void *userdata)
{
        Wire__UsageResponse response = WIRE__USAGE_RESPONSE__INIT;
        const struct snapshots *snapshots = userdata;
        const Wire__KeyRequest *request = message;
        struct lamina_info info;
        uint64_t size, inodes;
        int r;

        if (snapshots_find(call, snapshots, request->key, &info, NULL) < 0)
                return -1;

        r = lamina_usage(snapshots->store, info.id, &size, &inodes);
        if (r < 0)
                return snapshots_fail(call, r);

        response.size = (int64_t) size;
        response.inodes = (int64_t) inodes;
        return grpc_call_send(call, &response.base);
}
