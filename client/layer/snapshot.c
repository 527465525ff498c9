/* SPDX-License-Identifier: Apache-2.0 */
#include "layer/snapshot.h"

#include <stdio.h>
#include <string.h>

#include "content/mountable.h"
#include "content/reset.h"
#include "content/upper.h"
#include "core/event.h"
#include "core/heartbeat.h"
#include "core/mount-entry.h"
#include "core/resolve.h"
#include "layer/create.h"
#include "mount/detached.h"
#include "shm/crash.h"
#include "shm/wait.h"

static const char *pack_path(char **at, const char *path)
{
        const char *copy = *at;

        *at = stpcpy(*at, path) + 1;
        return *path ? copy : NULL;
}

int snapshot_pack_directories(const struct lamina_directories *given, struct lamina_directories **ret)
{
        size_t size = sizeof(*given) + strlen(given->upper ?: "") + 1 + strlen(given->work ?: "") + 1;
        struct lamina_directories *packed;
        const char **lowers;
        char *at;

        for (size_t i = 0; i < given->n_lowers; i++)
                size += sizeof(*lowers) + strlen(given->lowers[i]) + 1;
        packed = malloc(size);
        if (!packed)
                return error_oom();

        *packed = *given;
        packed->lowers = lowers = (const char **) (packed + 1);
        at = (char *) (lowers + given->n_lowers);
        packed->upper = pack_path(&at, given->upper ?: "");
        packed->work = pack_path(&at, given->work ?: "");
        for (size_t i = 0; i < given->n_lowers; i++)
                lowers[i] = pack_path(&at, given->lowers[i]);

        *ret = packed;
        return 0;
}

/* The absolute path of a tree, for free(), or NULL without memory. */
static char *public_path(const lamina_store *store, const char *path)
{
        bool is_empty = strcmp(path, EMPTY_TREE_PATH) == 0;
        char *text;

        if (asprintf(&text, "%s/%s%s", store->root, is_empty ? STORE_EMPTY : STORE_LAYERS "/",
                     is_empty ? "" : path) < 0)
                return NULL;
        return text;
}

/* Makes the stack's paths absolute on the way. */
static int describe_directories(const lamina_store *store, const struct entry *layer, struct stack *stack,
                                struct lamina_directories **ret)
{
        _cleanup_free_ char *upper = NULL, *work = NULL;

        for (size_t i = 0; i < stack->n; i++) {
                char *path = public_path(store, stack->paths[i]);

                if (!path)
                        return error_oom();
                free((char *) stack->paths[i]);
                stack->paths[i] = path;
        }

        if (layer->record.kind == LAMINA_KIND_ACTIVE) {
                struct upper_paths paths;

                upper_locate(store, layer->view.id, NULL, &paths);
                upper = public_path(store, paths.tree);
                work = public_path(store, paths.work);
                if (!upper || !work)
                        return error_oom();
        }

        return snapshot_pack_directories(&(struct lamina_directories){ .upper = upper,
                                                                       .work = work,
                                                                       .lowers = stack->paths,
                                                                       .n_lowers = stack->n,
                                                                       .user_xattr = store->rootless },
                                         ret);
}

/* No conversion deletes the directories of such a layer, nor those below any layer that was not imported. */
static int note_lasting(lamina_store *store, const struct entry *layer)
{
        const slot_id id = layer->view.id;
        ENTRY(owned);
        int r;

        if (!layer->record.diff_id || (layer->record.flags & RECORD_LASTING))
                return 0;

        r = entry_begin(store, id, OPERATION_UPDATE);
        if (r < 0)
                return r;

        r = entry_load(store, id, &owned);
        if (r >= 0) {
                owned.record.flags |= RECORD_LASTING;
                r = entry_update(store, id, &owned.record, owned.view.flags);
        }
        entry_end(store, id);
        return r == -EROFS ? 0 : r;
}

static bool was_rolled_back(const lamina_store *store, const struct entry *layer)
{
        struct entry now;

        return entry_peek(store, layer->view.id, &now) >= 0 &&
               now.record.rollbacks != layer->record.rollbacks;
}

/* Does nothing after a rollback, since `stack` is then of the old parent. */
static int prepare_for_engine(lamina_store *store, const struct entry *layer, const struct stack *stack)
{
        const unsigned ready = MARK_PREPARED | MARK_MOUNTED;
        const slot_id id = layer->view.id;
        int r;

        if ((entry_marks(store, id) & ready) == ready)
                return 0;

        r = entry_begin(store, id, OPERATION_MOUNT);
        if (r < 0)
                return r;

        if (!was_rolled_back(store, layer)) {
                if (!(entry_marks(store, id) & MARK_MOUNTED))
                        entry_mark(store, id, MARK_MOUNTED | MARK_ENGINE_ONLY, 0);
                r = upper_prepare(store, id, stack_top(stack));
        }
        entry_end(store, id);
        return r;
}

int snapshot_directories(lamina_layer *handle, struct lamina_directories **ret)
{
        _cleanup_(stack_done) struct stack stack = { 0 };
        struct entry layer;
        int r;

        r = reset_finish(handle->store, handle->id);
        if (r >= 0)
                r = resolve_id(handle->store, handle->id, true, &layer);
        if (r < 0)
                return r;

        r = mountable_prepare(handle->store, &layer, MOUNTABLE_DIRECTORIES)
                    ?: stack_of(handle->store, &layer, &stack);
        if (r >= 0)
                r = mountable_resolve(handle->store, 0, &stack, MOUNTABLE_DIRECTORIES, NULL)
                            ?: note_lasting(handle->store, &layer);
        if (r >= 0 && layer.record.kind == LAMINA_KIND_ACTIVE)
                r = layer.record.size_limit ? error_set(-EOPNOTSUPP, "it has a size limit")
                                            : prepare_for_engine(handle->store, &layer, &stack);
        else if (r >= 0 && stack.n == 0)
                r = stack_add(&stack, EMPTY_TREE_PATH);

        if (was_rolled_back(handle->store, &layer) || (layer.record.flags & RECORD_RESETTING))
                return snapshot_directories(handle, ret);
        if (r >= 0)
                r = describe_directories(handle->store, &layer, &stack, ret);

        return r < 0 ? error_prefix(r, "cannot prepare the directories of \"%s\"", layer.record.name) : 0;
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
        return mount_entry_refuse_busy(store, layer->view.id);
}

/* Makes sure that the upper directory exists, is written no more, and is on the disk. */
static int finish_upper(lamina_store *store, const struct entry *layer, struct tree_usage *ret)
{
        _cleanup_(stack_done) struct stack stack = { 0 };
        slot_id id = layer->view.id;
        HEARTBEAT(store, id);
        int r;

        r = stack_of(store, layer, &stack);
        if (r >= 0)
                r = upper_prepare(store, id, stack_top(&stack));
        if (r >= 0)
                r = detached_refuse_live(store, id);
        if (r >= 0)
                r = upper_usage(store, layer, ret);
        if (r < 0)
                return r;

        r = upper_flush(store, id, ret);
        CRASH_POINT("seal-flushed");
        return r;
}

static int seal_owned(lamina_store *store, slot_id id, const char *name, struct bytes labels)
{
        struct tree_usage usage;
        struct record record;
        ENTRY(layer);
        int r;

        r = reset_finish_owned(store, id);
        if (r >= 0)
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

int snapshot_seal(lamina_layer *handle, const char *name, struct bytes labels)
{
        int r;

        r = mount_entry_reap(handle->store, handle->id)
                    ?: entry_begin(handle->store, handle->id, OPERATION_FLUSH);
        if (r < 0)
                return r;

        r = seal_owned(handle->store, handle->id, name, labels);
        entry_end(handle->store, handle->id);
        return r;
}

int snapshot_alias(lamina_store *store, const char *name, const char *parent, const struct entry *source,
                   const struct lamina_snapshot_options *options)
{
        struct new_layer layer = {
                .record.name = name,
                .record.kind = LAMINA_KIND_COMMITTED,
                .record.source = source->view.id,
                .slot_flags = SLOT_PINNED,
                .parent = parent,
                .labels = options->labels,
                .n_labels = options->n_labels,
        };

        if (source->record.flags & RECORD_DAMAGED)
                return error_set(-EBADMSG, "the layer %s is damaged", source->record.name);
        if (source->record.flags & RECORD_ARRIVING)
                return error_set(-EINVAL, "the layer %s is being streamed", source->record.name);
        return layer_add(store, &layer, NULL);
}
