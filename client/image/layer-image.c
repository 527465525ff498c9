/* SPDX-License-Identifier: Apache-2.0 */
#include "image/layer-image.h"

#include "api/transfer.h"
#include "image/platform.h"
#include "layer/image-config.h"
#include "layer/own-tag.h"
#include "records/labels.h"

/* Leaves `ret` empty where the parent states none. The import says what is wrong with a parent. */
static void read_parent_platform(lamina_store *store, const char *ref, char ret[static LAMINA_PLATFORM_SIZE])
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        struct lamina_info layer = { .struct_size = sizeof(layer) };
        _cleanup_free_ char *config = NULL;
        size_t size = 0;

        if (lamina_image_stat(store, ref, &image) >= 0)
                (void) lamina_image_platform(store, image.id, ret);
        else if (lamina_stat(store, ref, &layer) >= 0 &&
                 lamina_layer_config(store, layer.id, &config, &size) >= 0)
                config_platform((struct bytes){ config, size }, ret);
}

int layer_image_check(lamina_store *store, const struct lamina_load_options *options,
                      struct observer *observer)
{
        char stated[LAMINA_PLATFORM_SIZE] = "";
        struct platform wanted, parent;
        int r;

        if (!options->platform)
                return 0;
        if (options->parent)
                read_parent_platform(store, options->parent, stated);

        if (!*stated && !options->tag)
                observer_warn(observer, "--platform has no effect on a layer tar without --tag");
        if (!*stated)
                return options->tag != NULL;

        r = platform_parse(options->platform, &wanted) ?: platform_parse(stated, &parent);
        if (r >= 0 && platform_fit(&wanted, &parent) == 0)
                return error_set(-ENOEXEC, "its parent is for %s, not %s", stated, PLATFORM_TEXT(&wanted));
        return r;
}

static int make_config(lamina_store *store, const lamina_layer *layer, const char *text, char **ret,
                       size_t *ret_size)
{
        _cleanup_json_ json_t *settings = NULL;
        _cleanup_free_ char *base = NULL;
        struct platform platform = { 0 };
        size_t size = 0;
        int r;

        r = json_library_load() ?: platform_parse(text, &platform);
        if (r < 0)
                return r;

        settings = sym_json_pack("{ss ss ss* s{}}", "architecture", platform.architecture, "os", platform.os,
                                 "variant", *platform.variant ? platform.variant : NULL, "config");
        r = settings ? json_format(settings, &base, &size) : error_oom();
        return r < 0 ? r
                     : config_for_layer(store, lamina_layer_id(layer), (struct bytes){ base, size }, ret,
                                        ret_size);
}

/* lamina.keep belongs to the name that it was given with. */
static int keep_tag(lamina_store *store, const struct lamina_load_options *options)
{
        const struct lamina_label *keep = labels_last_change(options->labels, options->n_labels, LABEL_KEEP);
        char digest[LAMINA_DIGEST_SIZE];
        const char *ref = keep ? own_tag_ref(store, options->tag, digest) : NULL;

        return ref ? lamina_set_labels_ref(store, ref, keep, 1, 0) : 0;
}

int layer_image_add(lamina_store *store, lamina_layer *layer, const struct lamina_load_options *options)
{
        const uint64_t flags = options->flags & LAMINA_LOAD_NO_SYNC ? LAMINA_IMAGE_NO_SYNC : 0;
        _cleanup_free_ char *config = NULL;
        struct new_image image = { 0 };
        struct digest digest;
        size_t size = 0;
        int r;

        r = make_config(store, layer, options->platform, &config, &size);
        if (r >= 0)
                r = digest_compute(config, size, &digest);
        if (r >= 0)
                r = transfer_add_image(store, layer, (struct bytes){ config, size }, flags, false, &image);
        if (r >= 0)
                r = transfer_tag(store, &image, &digest, options->tag);
        if (r >= 0)
                r = keep_tag(store, options);

        transfer_releasep(&image.hold);
        return r;
}

int layer_image_label(lamina_store *store, const lamina_layer *layer,
                      const struct lamina_load_options *options)
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        char digest[LAMINA_DIGEST_SIZE];
        const char *ref = options->tag ? own_tag_ref(store, options->tag, digest) : NULL;

        if (!ref || options->n_labels == 0 || lamina_image_stat(store, ref, &image) < 0 ||
            image.layer_id != lamina_layer_id(layer))
                return 0;
        return lamina_set_labels(store, image.id, options->labels, options->n_labels, 0);
}
