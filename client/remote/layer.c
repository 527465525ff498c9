/* SPDX-License-Identifier: Apache-2.0 */
/* Stand-ins for the calls in layer.h and snapshot.h. */
#include "remote/layer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "core/handle.h"
#include "layer/snapshot.h"

/* Handles end with the service that holds them. Its successor would let go of a newer one instead. */
static int release_id(lamina_store *store, const char *holder, uint64_t id)
{
        _cleanup_(request_done) struct request request;
        char buffer[64];
        const char *path = buffer;
        int r;

        (void) snprintf(buffer, sizeof(buffer), LAMINA_BUS_PATH "/layer/%" PRIu64, id);
        request_begin(&request, store->remote, "ReleaseLayer");
        request_direct_to(&request, holder);
        request.void_without_service = true;
        request_basic(&request, DBUS_TYPE_OBJECT_PATH, &path);
        r = request_send(&request, "", NULL);

        /* The bus's policy lets nothing through to a service that has given up its name, in order to end. */
        return r == -ENOENT || r == -EACCES ? 0 : r;
}

int remote_release(lamina_layer *layer)
{
        int r = layer->store->forked ? 0 : release_id(layer->store, layer->holder, layer->id);

        handle_free(layer);
        return r;
}

int remote_adopt(lamina_store *store, const char *holder, const char *path, lamina_layer **ret)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        uint64_t id = layer_id_from_path(path);
        int r;

        if (!ret)
                return 0;

        r = lamina_stat_id(store, id, &info);
        if (r >= 0)
                r = handle_new(store, id, info.chain_id, ret);
        if (r < 0) {
                KEEP_ERROR();
                (void) release_id(store, holder, id);
                return r;
        }

        text_copy((*ret)->holder, sizeof((*ret)->holder),
                  strlen(holder) < sizeof((*ret)->holder) ? holder : LAMINA_BUS_NAME);
        if (!(info.flags & LAMINA_INFO_PINNED))
                atomic_store(&store->remote->may_have_deleted, true);
        return 0;
}

int remote_adopt_result(lamina_store *store, const struct reply *results, lamina_layer **ret)
{
        const char *path;

        if (!reply_lookup(results, "layer", DBUS_TYPE_OBJECT_PATH, &path))
                return error_set(-EPROTO, "the service did not say which layer it made");
        return remote_adopt(store, reply_sender(results), path, ret);
}

int remote_make_image(lamina_store *store, struct request *request, const struct job_callbacks *callbacks,
                      lamina_layer **ret, uint64_t *ret_image_id)
{
        _cleanup_(reply_done) struct reply results = { 0 };
        int r;

        r = job_run(request, callbacks, &results);
        if (r >= 0 && ret)
                r = remote_adopt_result(store, &results, ret);
        if (r >= 0 && ret_image_id)
                reply_lookup(&results, "image", DBUS_TYPE_UINT64, ret_image_id);
        return r;
}

static int send_for_layer(lamina_store *store, struct request *request, lamina_layer **ret)
{
        _cleanup_(reply_done) struct reply reply = { 0 };
        const char *path;
        int r;

        r = request_send(request, "o", &reply);
        if (r < 0)
                return r;

        reply_read(&reply.next, &path);
        return remote_adopt(store, reply_sender(&reply), path, ret);
}

static void option_init_files(struct request *request, const struct lamina_init_file *files, size_t n_files)
{
        if (n_files == 0)
                return;

        option_open(request, "init-files", "a(suay)");
        request_open(request, DBUS_TYPE_ARRAY, "(suay)");
        for (size_t i = 0; i < n_files; i++) {
                request_open(request, DBUS_TYPE_STRUCT, NULL);
                request_text(request, "init file's path", files[i].path);
                request_basic(request, DBUS_TYPE_UINT32, &(uint32_t){ (uint32_t) files[i].mode });
                request_bytes(request, files[i].data, files[i].size);
                request_close(request);
        }
        request_close(request);
        option_close(request);
}

int remote_create(lamina_store *store, const char *name, const char *parent,
                  const struct lamina_create_options *options, lamina_layer **ret)
{
        _cleanup_(request_done) struct request request;

        request_begin(&request, store->remote, "CreateLayer");
        if (options->n_init_files > 0 && !options->init_files)
                return error_set(-EINVAL, "the init files are NULL");

        request_text(&request, "name", name);
        request_ref(&request, parent);
        request_options(&request);
        option_switch(&request, "hold", ret);
        option_switch(&request, "volatile", options->flags & LAMINA_CREATE_VOLATILE);
        option_switch(&request, "ephemeral", options->flags & LAMINA_CREATE_EPHEMERAL);
        option_switch(&request, "memory", options->flags & LAMINA_CREATE_MEMORY);
        option_switch(&request, "view", options->flags & LAMINA_CREATE_VIEW);
        option_labels(&request, options->labels, options->n_labels);
        option_number(&request, "parent-id", options->parent_id);
        option_number(&request, "size-limit", options->size_limit);
        option_init_files(&request, options->init_files, options->n_init_files);
        return send_for_layer(store, &request, ret);
}

int remote_get(lamina_store *store, const char *ref, uint64_t id, lamina_layer **ret)
{
        _cleanup_(request_done) struct request request;

        request_begin(&request, store->remote, "HoldLayer");
        if (!ref && id == 0)
                return error_set(-ENOENT, "no layer has the id 0");

        request_ref(&request, ref);
        request_options(&request);
        option_number(&request, "id", id);
        return send_for_layer(store, &request, ret);
}

int remote_remove(lamina_store *store, const char *ref, const struct lamina_remove_options *options)
{
        _cleanup_(request_done) struct request request;
        int r;

        request_begin(&request, store->remote, "RemoveLayer");
        request_ref(&request, ref);
        request_options(&request);
        option_number(&request, "id", options->id);
        option_switch(&request, "force", options->flags & LAMINA_REMOVE_FORCE);
        option_switch(&request, "childless", options->flags & LAMINA_REMOVE_CHILDLESS);
        option_switch(&request, "unused", options->flags & LAMINA_REMOVE_UNUSED);

        r = request_send(&request, "", NULL);
        if (r >= 0)
                atomic_store(&store->remote->may_have_deleted, true);
        return r;
}

/* Of several changes to one key the last wins, and the service deletes before it sets. */
static bool is_deleted_later(const struct lamina_label *labels, size_t n_labels, size_t index)
{
        for (size_t i = index + 1; i < n_labels; i++)
                if (!labels[i].value && strcmp(labels[i].key, labels[index].key) == 0)
                        return true;
        return false;
}

/* For a request that has its ref. */
static int send_labels(struct request *request, uint64_t id, const struct lamina_label *labels,
                       size_t n_labels, uint64_t flags)
{
        _cleanup_free_ struct lamina_label *kept = calloc(n_labels + 1, sizeof(*kept));
        size_t n_to_last_deletion = n_labels;

        if (!kept)
                return error_oom();

        while (n_to_last_deletion > 0 && labels[n_to_last_deletion - 1].value)
                n_to_last_deletion--;
        for (size_t i = 0; i < n_labels; i++)
                if (labels[i].value && !is_deleted_later(labels, n_to_last_deletion, i))
                        kept[i] = labels[i];

        request_labels(request, kept, n_labels);
        request_options(request);
        option_number(request, "id", id);
        option_switch(request, "replace", flags & LAMINA_LABELS_REPLACE);

        option_open(request, "delete", "as");
        request_open(request, DBUS_TYPE_ARRAY, "s");
        for (size_t i = 0; i < n_labels; i++)
                if (!labels[i].value)
                        request_text(request, "label key", labels[i].key);
        request_close(request);
        option_close(request);
        return request_send(request, "", NULL);
}

int remote_set_labels(lamina_store *store, uint64_t id, const struct lamina_label *labels, size_t n_labels,
                      uint64_t flags)
{
        _cleanup_(request_done) struct request request;

        request_begin_by_id(&request, store, "SetLabels");
        return send_labels(&request, id, labels, n_labels, flags);
}

int remote_set_labels_ref(lamina_store *store, const char *ref, const struct lamina_label *labels,
                          size_t n_labels, uint64_t flags)
{
        _cleanup_(request_done) struct request request;

        request_begin(&request, store->remote, "SetLabelsByRef");
        request_ref(&request, ref);
        return send_labels(&request, 0, labels, n_labels, flags);
}

int remote_directories(lamina_layer *layer, struct lamina_directories **ret)
{
        _cleanup_(request_done) struct request request;
        _cleanup_(reply_done) struct reply reply = { 0 };
        _cleanup_free_ const char **lowers = NULL;
        struct lamina_directories given = { 0 };
        dbus_bool_t user_xattr;
        int r;

        request_begin_by_id(&request, layer->store, "GetDirectories");
        request_options(&request);
        option_number(&request, "id", layer->id);
        r = request_send(&request, "ssasb", &reply);
        if (r < 0)
                return r;

        reply_read(&reply.next, &given.upper);
        reply_read(&reply.next, &given.work);
        given.lowers = lowers = reply_read_texts(&reply.next, &given.n_lowers);
        reply_read(&reply.next, &user_xattr);
        given.user_xattr = user_xattr;
        return lowers ? snapshot_pack_directories(&given, ret) : error_oom();
}

static int send_snapshot(lamina_store *store, const char *member, uint64_t id, const char *name,
                         const char *parent, const struct lamina_snapshot_options *options)
{
        _cleanup_(request_done) struct request request;

        request_begin_by_id(&request, store, member);
        request_text(&request, "name", name);
        request_options(&request);
        option_number(&request, "id", id);
        option_text(&request, "parent", parent);
        option_labels(&request, options->labels, options->n_labels);
        return request_send(&request, "", NULL);
}

int remote_seal(lamina_layer *layer, const char *name, const struct lamina_snapshot_options *options)
{
        return send_snapshot(layer->store, "SealLayer", layer->id, name, NULL, options);
}

int remote_alias(lamina_store *store, const char *name, const char *parent, uint64_t source_id,
                 const struct lamina_snapshot_options *options)
{
        return send_snapshot(store, "AliasLayer", source_id, name, parent, options);
}

int remote_usage(lamina_store *store, uint64_t id, uint64_t *ret_size, uint64_t *ret_inodes)
{
        _cleanup_(request_done) struct request request;
        _cleanup_(reply_done) struct reply reply = { 0 };
        int r;

        /* Without the keyspace, which an id does not need, and for which the service wants consent. */
        request_begin_by_id(&request, store, "GetUsage");
        request_open(&request, DBUS_TYPE_ARRAY, "{sv}");
        option_text(&request, "store-id", store->id);
        option_number(&request, "id", id);
        r = request_send(&request, "tt", &reply);
        if (r < 0)
                return r;

        reply_read(&reply.next, ret_size ?: &(uint64_t){ 0 });
        reply_read(&reply.next, ret_inodes ?: &(uint64_t){ 0 });
        return 0;
}
