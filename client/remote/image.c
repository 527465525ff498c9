/* SPDX-License-Identifier: Apache-2.0 */
/* Stand-ins for the calls in import.h and image.h. */
#include <string.h>

#include "base/text.h"
#include "remote/job.h"
#include "remote/layer.h"

static int send_import(lamina_store *store, struct relay *relay, const struct lamina_import_options *options,
                       lamina_layer **ret)
{
        _cleanup_(request_done) struct request request;
        _cleanup_(reply_done) struct reply results = { 0 };
        int r;

        request_begin(&request, store->remote, "ImportLayer");
        request_basic(&request, DBUS_TYPE_UNIX_FD, &relay->fd);
        request_options(&request);
        option_switch(&request, "hold", ret);
        option_switch(&request, "no-sync", options->flags & LAMINA_IMPORT_NO_SYNC);
        option_switch(&request, "ephemeral", options->flags & LAMINA_IMPORT_EPHEMERAL);
        option_switch(&request, "squash-owners", options->flags & LAMINA_IMPORT_SQUASH_OWNERS);
        option_switch(&request, "directories", options->flags & LAMINA_IMPORT_DIRECTORIES);
        option_text(&request, "parent", options->parent);
        option_text(&request, "tag", options->tag);
        option_labels(&request, options->labels, options->n_labels);
        option_text(&request, "diff-id", options->diff_id);
        option_number(&request, "max-size", options->max_size);
        if (relay->complete >= 0) {
                option_open(&request, "complete", "h");
                request_basic(&request, DBUS_TYPE_UNIX_FD, &relay->complete);
                option_close(&request);
        }

        r = job_run(&request, JOB_CALLBACKS(options, relay), &results);
        return r < 0 ? r : remote_adopt_result(store, &results, ret);
}

int remote_import(lamina_store *store, int fd, const struct lamina_import_options *options,
                  lamina_layer **ret)
{
        struct relay relay;

        return relay_from_fd(&relay, fd) ?: send_import(store, &relay, options, ret);
}

int remote_import_source(lamina_store *store, struct source *source,
                         const struct lamina_import_options *options, lamina_layer **ret)
{
        struct relay relay;

        return relay_from_source(&relay, source) ?: send_import(store, &relay, options, ret);
}

int remote_image_create(lamina_store *store, lamina_layer *top, const void *config, size_t config_size,
                        uint64_t flags, uint64_t *ret_id)
{
        _cleanup_(request_done) struct request request;
        _cleanup_(reply_done) struct reply reply = { 0 };
        int r;

        request_begin_by_id(&request, store, "CreateImage");
        request_bytes(&request, config, config ? config_size : 0);
        request_options(&request);
        option_number(&request, "id", top ? top->id : 0);
        option_switch(&request, "no-sync", flags & LAMINA_IMAGE_NO_SYNC);
        option_switch(&request, "pulled", flags & LAMINA_IMAGE_PULLED);

        r = request_send(&request, "t", &reply);
        if (r >= 0 && ret_id)
                reply_read(&reply.next, ret_id);
        return r;
}

static int fetch_bytes(struct request *request, char **ret, size_t *ret_size)
{
        _cleanup_(reply_done) struct reply reply = { 0 };
        DBusMessageIter bytes;
        const char *data;
        char *copy;
        int size, r;

        r = request_send(request, "ay", &reply);
        if (r < 0)
                return r;

        sym_dbus_message_iter_recurse(&reply.next, &bytes);
        sym_dbus_message_iter_get_fixed_array(&bytes, &data, &size);
        copy = calloc(1, (size_t) size + 1);
        if (!copy)
                return error_oom();

        *ret = size > 0 ? memcpy(copy, data, (size_t) size) : copy;
        if (ret_size)
                *ret_size = (size_t) size;
        return 0;
}

static int fetch_config(lamina_store *store, const char *method, uint64_t id, char **ret, size_t *ret_size)
{
        _cleanup_(request_done) struct request request;

        request_begin_by_id(&request, store, method);
        request_options(&request);
        option_number(&request, "id", id);
        return fetch_bytes(&request, ret, ret_size);
}

int remote_image_config(lamina_store *store, uint64_t id, char **ret, size_t *ret_size)
{
        return fetch_config(store, "GetImageConfig", id, ret, ret_size);
}

int remote_layer_config(lamina_store *store, uint64_t id, char **ret, size_t *ret_size)
{
        return fetch_config(store, "GetLayerConfig", id, ret, ret_size);
}

int remote_image_platform(lamina_store *store, uint64_t id, char *ret)
{
        _cleanup_(request_done) struct request request;
        _cleanup_(reply_done) struct reply reply = { 0 };
        const char *platform;
        int r;

        request_begin_by_id(&request, store, "GetImageIdentity");
        request_options(&request);
        option_number(&request, "id", id);
        r = request_send(&request, "sss", &reply);
        if (r < 0)
                return r;

        reply_read(&reply.next, &platform);
        text_copy(ret, LAMINA_PLATFORM_SIZE, platform);
        return 0;
}

int remote_image_add_manifest(lamina_store *store, uint64_t id, const void *manifest, size_t size,
                              const struct lamina_manifest_options *options)
{
        _cleanup_(request_done) struct request request;

        request_begin_by_id(&request, store, "AddImageManifest");
        request_bytes(&request, manifest, size);
        request_bytes(&request, options->index, options->index ? options->index_size : 0);
        request_options(&request);
        option_number(&request, "id", id);
        option_text(&request, "repository", options->repository);

        option_open(&request, "tags", "as");
        request_open(&request, DBUS_TYPE_ARRAY, "s");
        for (const char *const *tag = options->tags; tag && *tag; tag++)
                request_text(&request, "tag", *tag);
        request_close(&request);
        option_close(&request);
        return request_send(&request, "", NULL);
}

int remote_image_manifest(lamina_store *store, const char *digest, char **ret, size_t *ret_size)
{
        _cleanup_(request_done) struct request request;

        request_begin(&request, store->remote, "GetImageManifest");
        request_text(&request, "digest", digest);
        request_options(&request);
        return fetch_bytes(&request, ret, ret_size);
}

int remote_tag(lamina_store *store, const char *ref, const char *name)
{
        _cleanup_(request_done) struct request request;

        request_begin(&request, store->remote, "TagImage");
        request_ref(&request, ref);
        request_text(&request, "tag", name);
        request_options(&request);
        return request_send(&request, "", NULL);
}

int remote_image_set_pushed(lamina_store *store, uint64_t id)
{
        _cleanup_(request_done) struct request request;

        request_begin_by_id(&request, store, "SetImagePushed");
        request_options(&request);
        option_number(&request, "id", id);
        return request_send(&request, "", NULL);
}
