/* SPDX-License-Identifier: Apache-2.0 */
#include "api/transfer.h"

#include <fcntl.h>

#include "change/export.h"
#include "content/content.h"
#include "core/directory.h"
#include "core/last-use.h"
#include "layer/image.h"
#include "layer/tag.h"
#include "remote/change.h"
#include "remote/remote.h"

void transfer_releasep(lamina_layer **layer)
{
        if (*layer) {
                KEEP_ERROR();

                (void) lamina_release(TAKE_PTR(*layer));
        }
}

int transfer_import_fd(lamina_store *store, int fd, const struct lamina_import_options *options,
                       lamina_layer **ret)
{
        return store->remote ? remote_import(store, fd, options, ret) : import_fd(store, fd, options, ret);
}

int transfer_import_source(lamina_store *store, struct source *source,
                           const struct lamina_import_options *options, lamina_layer **ret)
{
        return store->remote ? remote_import_source(store, source, options, ret)
                             : import_source(store, source, 0, options, ret);
}

static int await_parent(const struct import_request *request, lamina_layer **ret)
{
        const struct lamina_progress waiting = { .struct_size = sizeof(waiting),
                                                 .step = "wait",
                                                 .subject = DIGEST_TEXT(request->diff_id) };
        int r;

        while ((r = request->get_parent(request->userdata, ret)) == -EAGAIN)
                if (request->progress && request->progress(request->report_userdata, &waiting) != 0)
                        return error_set(-ECANCELED, "cancelled");
        return r;
}

/* The public call needs the parent at once, so these layers go one after another. */
static int import_through_service(lamina_store *store, const struct import_request *request,
                                  lamina_layer **ret)
{
        struct lamina_import_options options = {
                .struct_size = sizeof(options),
                .flags = request->flags,
                .diff_id = DIGEST_TEXT(request->diff_id),
                .max_size = request->max_size,
                .progress = request->progress,
                .warning = request->warning,
                .userdata = request->report_userdata,
        };
        lamina_layer *parent = NULL;
        struct digest chain_id;
        struct source *source;
        int r;

        r = request->parent_chain_id ? await_parent(request, &parent) : 0;
        if (r >= 0)
                r = digest_chain(request->parent_chain_id, request->diff_id, &chain_id);
        if (r < 0)
                return r;
        if (lamina_get(store, DIGEST_TEXT(&chain_id), ret) >= 0)
                return 0;

        options.parent = parent ? lamina_layer_chain_id(parent) : NULL;
        r = request->open_source(request->userdata, &source);
        return r < 0 ? r : remote_import_source(store, source, &options, ret);
}

int transfer_import_layer(lamina_store *store, const struct import_request *request, lamina_layer **ret)
{
        return store->remote ? import_through_service(store, request, ret)
                             : import_layer(store, request, ret);
}

struct source *transfer_open_local_copy(struct local_copy *copy, lamina_store *store,
                                        const struct digest *diff_id)
{
        return store->remote ? NULL : local_copy_open(copy, store, diff_id);
}

int transfer_stored_files(const lamina_store *store, struct stored_files **ret)
{
        *ret = NULL;
        return store->remote ? 0 : stored_files_new(store, ret);
}

int transfer_add_image(lamina_store *store, lamina_layer *top, struct bytes config, uint64_t flags, bool pin,
                       struct new_image *ret)
{
        int r;

        if (store->remote)
                return remote_image_create(store, top, config.data, config.size, flags, &ret->id);

        r = image_add_with(
                store, top, config,
                &(struct image_traits){ .pin = pin,
                                        .origin = flags & LAMINA_IMAGE_PULLED ? RECORD_IN_REGISTRY : 0 },
                &ret->hold);
        if (r >= 0)
                ret->id = ret->hold->id;
        return r;
}

int transfer_tag(lamina_store *store, const struct new_image *image, const struct digest *config_digest,
                 const char *name)
{
        struct provenance latest;

        if (store->remote)
                return lamina_tag(store, DIGEST_TEXT(config_digest), name);
        return provenance_of(store, image->id, 0, NULL, &latest)
                       ?: tag_set_with(store, image->id, name, &latest);
}

void transfer_expect_use(lamina_layer *top)
{
        /* The service has been told so with the image. */
        if (!top->store->remote)
                last_use_expect(top->store, top->id);
}

int transfer_export(lamina_layer *layer, struct sink *sink, const struct lamina_export_layer_options *options)
{
        return layer->store->remote ? remote_export_to_sink(layer, sink, options)
                                    : export_to_sink(layer, sink, options);
}

bool transfer_tar_size(const lamina_layer *layer, uint64_t *ret)
{
        return !layer->store->remote && content_tar_size(layer->store, layer->id, ret) >= 0;
}

int transfer_open_hints(const lamina_layer *layer, int flags)
{
        if (layer->store->remote)
                return -EBADF;
        return openat(layer->store->layers_fd, DIRECTORY_PATH(layer->store, layer->id, LAYER_HINTS),
                      flags | O_CLOEXEC | O_NOFOLLOW, 0600);
}

void transfer_guard_free_space(struct min_free *guard, lamina_store *store)
{
        if (!store->remote)
                min_free_init(guard, store);
}
