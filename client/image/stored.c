/* SPDX-License-Identifier: Apache-2.0 */
#include "image/stored.h"

#include <string.h>

#include "api/transfer.h"
#include "base/error.h"
#include "image/reference.h"

void stored_image_done(struct stored_image *image)
{
        for (size_t i = image->layers ? image->manifest->n_layers : 0; i > 0; i--)
                transfer_releasep(&image->layers[i - 1]);
        free(TAKE_PTR(image->layers));
        manifest_freep(&image->manifest);
}

/* `top` is 0 for an image with no layers. */
static int hold_layers(struct stored_image *image, lamina_store *store, uint64_t top)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        int r;

        r = top != 0 ? lamina_stat_id(store, top, &info) : 0;
        if (r >= 0)
                r = manifest_new(info.depth, &image->manifest);
        if (r < 0)
                return r;

        image->layers = calloc(info.depth + 1, sizeof(lamina_layer *));
        if (!image->layers)
                return error_oom();

        for (size_t i = image->manifest->n_layers; i > 0; i--, top = info.parent_id) {
                r = lamina_get_id(store, top, &image->layers[i - 1]);
                if (r >= 0)
                        r = lamina_stat_id(store, top, &info);
                if (r < 0)
                        return r;
                if (!digest_parse(info.diff_id, &image->manifest->layers[i - 1].diff_id))
                        return error_set(-EINVAL,
                                         "\"%s\" is not an image or an imported layer (commit it first)",
                                         info.name);
        }
        return 0;
}

static int make_minimal_config(struct manifest *manifest)
{
        _cleanup_json_ json_t *diff_ids = sym_json_array(), *config = NULL;
        struct platform host;
        int r;

        r = platform_parse(NULL, &host);
        for (size_t i = 0; i < manifest->n_layers && r >= 0; i++)
                r = json_append(diff_ids, sym_json_string(DIGEST_TEXT(&manifest->layers[i].diff_id)));
        if (r < 0)
                return r;

        config = sym_json_pack("{ss ss s{} s{ss sO}}", "architecture", host.architecture, "os", host.os,
                               "config", "rootfs", "type", "layers", "diff_ids", diff_ids);
        return json_format(config, &manifest->config, &manifest->config_size);
}

static int take_tags(struct stored_image *image, lamina_store *store, uint64_t id, const char *ref)
{
        _cleanup_free_ char **tags = NULL;
        const char *named = NULL;
        int r;

        r = lamina_get_tags(store, id, &tags);
        if (r < 0)
                return r;

        for (char **tag = tags; *tag; tag++)
                if (strcmp(*tag, ref) == 0 || (!named && reference_same(*tag, ref)))
                        named = *tag;

        image->named_by_tag = named != NULL;
        if (named)
                return manifest_add_tag(image->manifest, named);

        for (char **tag = tags; *tag && r >= 0; tag++)
                r = manifest_add_tag(image->manifest, *tag);
        return r;
}

/* import and commit print a ChainID, so that is what scripts have at hand. 0 if no image has this top. */
static int find_image_of_layer(lamina_store *store, uint64_t layer_id, uint64_t *ret)
{
        struct lamina_image_info info = { .struct_size = sizeof(info) };
        uint64_t cursor = 0, found = 0;
        int r;

        while ((r = lamina_image_next(store, &cursor, &info)) > 0) {
                if (info.layer_id != layer_id)
                        continue;
                if (found != 0)
                        return error_set(
                                -ENOTUNIQ,
                                "several images have this top layer (name one by its tag or digest)");
                found = info.id;
        }

        *ret = found;
        return r;
}

static int resolve(lamina_store *store, const char *ref, uint64_t *ret_image, uint64_t *ret_top)
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        struct lamina_info layer = { .struct_size = sizeof(layer) };
        int r;

        r = lamina_stat(store, ref, &layer);
        if (r >= 0) {
                *ret_top = layer.id;
                *ret_image = layer.image_id;
                return layer.image_id != 0 ? 0 : find_image_of_layer(store, layer.id, ret_image);
        }

        KEEP_ERROR();
        if (lamina_image_stat(store, ref, &image) < 0)
                return r;

        *ret_top = image.layer_id;
        *ret_image = image.id;
        return 0;
}

int stored_image_open(struct stored_image *image, lamina_store *store, const char *ref)
{
        uint64_t id = 0, top = 0;
        struct manifest *manifest;
        int r;

        r = json_library_load();
        if (r >= 0)
                r = resolve(store, ref, &id, &top);
        if (r >= 0)
                r = hold_layers(image, store, top);
        if (r < 0)
                return r;

        manifest = image->manifest;
        r = id != 0 ? lamina_image_config(store, id, &manifest->config, &manifest->config_size)
                    : make_minimal_config(manifest);
        if (r >= 0 && id != 0)
                r = take_tags(image, store, id, ref);
        return r < 0 ? r : digest_compute(manifest->config, manifest->config_size, &manifest->config_digest);
}
