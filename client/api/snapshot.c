/* SPDX-License-Identifier: Apache-2.0 */
/* The calls of <lamina/snapshot.h>. */
#include "layer/snapshot.h"
#include "base/sized.h"
#include "common/closed-stdio.h"
#include "content/upper.h"
#include "core/handle.h"
#include "core/resolve.h"
#include "records/labels.h"
#include "remote/remote.h"

int lamina_layer_directories(lamina_layer *handle, struct lamina_directories **ret)
{
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = ret ? handle_check(handle) : error_set(-EINVAL, "the place for the directories is NULL");
        if (r < 0)
                return r;
        return handle->store->remote ? remote_directories(handle, ret) : snapshot_directories(handle, ret);
}

int lamina_seal(lamina_layer *handle, const char *name, const struct lamina_snapshot_options *given)
{
        struct lamina_snapshot_options options;
        _cleanup_free_ void *labels = NULL;
        size_t size = 0;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = handle_check(handle) ?: options_read(&options, sizeof(options), given, 0);
        if (r < 0)
                return r;

        r = name_check(name) ?: name_check_hides_no_tag(handle->store, name);
        if (r >= 0)
                r = labels_merge((struct bytes){ 0 }, options.labels, options.n_labels, &labels, &size);
        if (r >= 0 && handle->store->remote)
                return remote_seal(handle, name, &options);
        if (r >= 0)
                r = snapshot_seal(handle, name, (struct bytes){ labels, size });

        return r < 0 ? error_prefix(r, "cannot seal the layer as \"%.256s\"", name ?: "") : 0;
}

int lamina_alias(lamina_store *store, const char *name, const char *parent, uint64_t source_id,
                 const struct lamina_snapshot_options *given)
{
        struct lamina_snapshot_options options;
        struct entry source;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = store_check(store) ?: options_read(&options, sizeof(options), given, 0);
        if (r < 0)
                return r;

        r = name_check(name) ?: resolve_id(store, source_id, false, &source);
        if (r >= 0 && store->remote)
                return remote_alias(store, name, parent, source_id, &options);
        if (r >= 0)
                r = snapshot_alias(store, name, parent, &source, &options);

        return r < 0 ? error_prefix(r, "cannot create \"%.256s\"", name ?: "") : 0;
}

int lamina_usage(lamina_store *store, uint64_t id, uint64_t *ret_size, uint64_t *ret_inodes)
{
        struct tree_usage usage;
        struct entry layer;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = store_check(store) ?: resolve_id(store, id, true, &layer);
        if (r >= 0 && layer.record.source)
                r = resolve_id(store, layer.record.source, true, &layer);
        if (r < 0)
                return r;

        usage = (struct tree_usage){ layer.record.disk_size ?: layer.record.size, layer.record.inodes };
        if (layer.record.kind == LAMINA_KIND_ACTIVE) {
                if (store->remote)
                        return remote_usage(store, id, ret_size, ret_inodes);

                r = upper_usage(store, &layer, &usage);
                if (r < 0)
                        return error_prefix(r, "cannot measure \"%s\"", layer.record.name);
        }

        if (ret_size)
                *ret_size = usage.size;
        if (ret_inodes)
                *ret_inodes = usage.inodes;
        return 0;
}
