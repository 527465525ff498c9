/* SPDX-License-Identifier: Apache-2.0 */
/* For engines that mount and fill layers themselves. */
#include <string.h>

#include "base/sized.h"
#include "base/tree.h"
#include "bus/remote.h"
#include "overlay/mounts.h"
#include "overlay/stack.h"
#include "overlay/tree.h"
#include "records/labels.h"
#include "shm/crash.h"
#include "shm/wait.h"
#include "store/create.h"
#include "store/directory.h"
#include "store/event.h"
#include "store/handle.h"
#include "store/resolve.h"
#include "store/trust.h"
#include "volume/volume.h"

static char *put_path(const lamina_store *store, char *at, const char *path, const char **ret)
{
        *ret = at;
        if (strcmp(path, STACK_EMPTY) == 0)
                return stpcpy(stpcpy(at, store->root), "/" STORE_EMPTY) + 1;
        return stpcpy(stpcpy(stpcpy(at, store->root), "/" STORE_LAYERS "/"), path) + 1;
}

static int describe_directories(const lamina_store *store, const struct entry *layer,
                                const struct stack *stack, struct lamina_directories **ret)
{
        size_t path_size = strlen(store->root) + sizeof("/" STORE_LAYERS "/") + DIRECTORY_PATH_SIZE;
        struct lamina_directories *result;
        const char **lowers;
        char *at;

        result = calloc(1, sizeof(*result) + stack->n * sizeof(char *) + (stack->n + 2) * path_size);
        if (!result)
                return error_oom();

        lowers = (const char **) (result + 1);
        at = (char *) (lowers + stack->n);
        for (size_t i = 0; i < stack->n; i++)
                at = put_path(store, at, stack->paths[i], &lowers[i]);

        if (layer->record.kind == LAMINA_KIND_ACTIVE) {
                at = put_path(store, at, DIRECTORY_PATH(store, layer->view.id, LAYER_TREE), &result->upper);
                put_path(store, at, DIRECTORY_PATH(store, layer->view.id, LAYER_WORK), &result->work);
        }

        result->lowers = lowers;
        result->n_lowers = stack->n;
        result->user_xattr = store->rootless;
        *ret = result;
        return 0;
}

static int prepare_for_engine(lamina_store *store, slot_id id, const struct stack *stack)
{
        const unsigned ready = MARK_PREPARED | MARK_MOUNTED;
        int r;

        if ((entry_marks(store, id) & ready) == ready)
                return 0;

        r = entry_begin(store, id, OPERATION_MOUNT);
        if (r < 0)
                return r;

        if (!(entry_marks(store, id) & MARK_MOUNTED))
                entry_mark(store, id, MARK_MOUNTED | MARK_ENGINE_ONLY, 0);
        r = directory_prepare(store, id, stack_top(stack));
        entry_end(store, id);
        return r;
}

int lamina_layer_directories(lamina_layer *handle, struct lamina_directories **ret)
{
        _cleanup_(stack_done) struct stack stack = { 0 };
        struct entry layer;
        NO_CANCEL();
        int r;

        r = ret ? handle_check(handle) : error_set(-EINVAL, "the place for the directories is NULL");
        if (r >= 0 && handle->store->remote)
                return remote_directories(handle, ret);
        if (r >= 0)
                r = resolve_id(handle->store, handle->id, true, &layer);
        if (r < 0)
                return r;

        r = trust_verify(handle->store, stack_base(&layer)) ?: stack_of(handle->store, &layer, &stack);
        if (r >= 0 && layer.record.kind == LAMINA_KIND_ACTIVE)
                r = layer.record.size_limit ? error_set(-EOPNOTSUPP, "it has a size limit")
                                            : prepare_for_engine(handle->store, handle->id, &stack);
        else if (r >= 0 && stack.n == 0)
                r = stack_add(&stack, STACK_EMPTY);
        if (r >= 0)
                r = describe_directories(handle->store, &layer, &stack, ret);

        return r < 0 ? error_prefix(r, "cannot prepare the directories of \"%s\"", layer.record.name) : 0;
}

static int measure(const lamina_store *store, slot_id id, struct tree_usage *ret)
{
        int r = tree_measure(store->layers_fd, DIRECTORY_PATH(store, id, LAYER_TREE), ret);

        if (r == -ENOENT)
                *ret = (struct tree_usage){ 0 };
        return r < 0 && r != -ENOENT ? error_errno(r, "cannot measure its files") : 0;
}

static int check_sealable(const lamina_store *store, const struct entry *layer)
{
        if (!entry_shows(layer))
                return error_set(-ENOENT, "it has been removed");
        if (layer->record.kind != LAMINA_KIND_ACTIVE)
                return error_set(-EINVAL, "it is not an active layer");
        if (layer->record.flags & (RECORD_VOLATILE | RECORD_HAS_INIT) || layer->record.size_limit)
                return error_set(-EINVAL,
                                 "it is volatile, or has an init layer or a size limit (commit it instead)");
        if (layer->record.depth > LAMINA_DEPTH_MAX)
                return error_set(-E2BIG, "it would be layer %u, and overlayfs stacks at most %d",
                                 layer->record.depth, LAMINA_DEPTH_MAX);
        return mounts_refuse_busy(store, layer->view.id);
}

/* Makes sure that the upper directory exists, is written no more, and is on the disk. */
static int finish_upper(lamina_store *store, const struct entry *layer, struct tree_usage *ret)
{
        _cleanup_(stack_done) struct stack stack = { 0 };
        _cleanup_close_ int tree_fd = -EBADF;
        slot_id id = layer->view.id;
        int r;

        r = stack_of(store, layer, &stack);
        if (r >= 0)
                r = directory_prepare(store, id, stack_top(&stack));
        if (r >= 0)
                r = tree_refuse_live(store, id);
        if (r >= 0)
                r = measure(store, id, ret);
        if (r >= 0)
                r = tree_fd = directory_open_member(store, id, LAYER_TREE);
        if (r < 0)
                return r;

        r = tree_flush(tree_fd, ret);
        if (r >= 0 && fsync(store->layers_fd) < 0)
                r = -errno;
        CRASH_POINT("seal-flushed");
        return r < 0 ? error_errno(r, "cannot flush its files") : 0;
}

static int seal_owned(lamina_store *store, slot_id id, const char *name, struct bytes labels)
{
        struct tree_usage usage;
        struct record record;
        ENTRY(layer);
        int r;

        r = entry_load(store, id, &layer);
        if (r >= 0)
                r = check_sealable(store, &layer);
        if (r >= 0)
                r = finish_upper(store, &layer, &usage);
        if (r < 0)
                return r;

        record = layer.record;
        record.name = name;
        record.kind = LAMINA_KIND_COMMITTED;
        record.labels = labels;
        record.size = usage.size;
        record.inodes = usage.inodes;
        record.created_usec = record.updated_usec = clock_usec(CLOCK_REALTIME);

        r = entry_update(store, id, &record, layer.view.flags & ~SLOT_LEAF);
        if (r < 0)
                return r == -EEXIST ? error_set(r, "a layer or a tag of that name already exists") : r;

        event_emit(store, LAMINA_EVENT_CHANGED, id, &record);
        return 0;
}

int lamina_seal(lamina_layer *handle, const char *name, const struct lamina_snapshot_options *given)
{
        struct lamina_snapshot_options options;
        _cleanup_free_ void *labels = NULL;
        size_t size = 0;
        NO_CANCEL();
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
                r = mounts_reap(handle->store, handle->id)
                            ?: entry_begin(handle->store, handle->id, OPERATION_FLUSH);
        if (r >= 0) {
                r = seal_owned(handle->store, handle->id, name, (struct bytes){ labels, size });
                entry_end(handle->store, handle->id);
        }
        return r < 0 ? error_prefix(r, "cannot seal the layer as \"%.256s\"", name ?: "") : 0;
}

int lamina_alias(lamina_store *store, const char *name, const char *parent, uint64_t source_id,
                 const struct lamina_snapshot_options *given)
{
        struct lamina_snapshot_options options;
        struct entry source;
        NO_CANCEL();
        int r;

        r = store_check(store) ?: options_read(&options, sizeof(options), given, 0);
        if (r < 0)
                return r;

        r = name_check(name);
        if (r >= 0)
                r = resolve_id(store, source_id, false, &source);
        if (r >= 0 && store->remote)
                return remote_alias(store, name, parent, source_id, &options);
        if (r >= 0 && (source.record.flags & RECORD_DAMAGED))
                r = error_set(-EBADMSG, "the layer %s is damaged", source.record.name);
        if (r >= 0) {
                struct new_layer layer = {
                        .record.name = name,
                        .record.kind = LAMINA_KIND_COMMITTED,
                        .record.source = source_id,
                        .slot_flags = SLOT_PINNED,
                        .parent = parent,
                        .labels = options.labels,
                        .n_labels = options.n_labels,
                };

                r = layer_add(store, &layer, NULL);
        }
        return r < 0 ? error_prefix(r, "cannot create \"%.256s\"", name ?: "") : 0;
}

int lamina_usage(lamina_store *store, uint64_t id, uint64_t *ret_size, uint64_t *ret_inodes)
{
        struct tree_usage usage;
        struct entry layer;
        NO_CANCEL();
        int r;

        r = store_check(store) ?: resolve_id(store, id, true, &layer);
        if (r >= 0 && layer.record.source)
                r = resolve_id(store, layer.record.source, true, &layer);
        if (r < 0)
                return r;

        usage = (struct tree_usage){ layer.record.size, layer.record.inodes };
        if (layer.record.kind == LAMINA_KIND_ACTIVE) {
                if (store->remote)
                        return remote_usage(store, id, ret_size, ret_inodes);

                r = layer.record.size_limit ? volume_usage(store, id, &usage) : measure(store, id, &usage);
                if (r < 0)
                        return error_prefix(r, "cannot measure \"%s\"", layer.record.name);
        }

        if (ret_size)
                *ret_size = usage.size;
        if (ret_inodes)
                *ret_inodes = usage.inodes;
        return 0;
}
