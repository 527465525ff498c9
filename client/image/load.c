/* SPDX-License-Identifier: Apache-2.0 */
/* lamina_load(): see what the input is, then import it as one layer or as images. */
#include <string.h>

#include "api/transfer.h"
#include "base/sized.h"
#include "common/closed-stdio.h"
#include "image/catalog.h"
#include "image/input.h"
#include "image/install.h"
#include "image/layer-image.h"
#include "layer/label-ref.h"
#include "layer/own-tag.h"
#include "layer/tag.h"

#define LOAD_FORMATS (LAMINA_LOAD_AS_LAYER | LAMINA_LOAD_AS_IMAGE)
#define LOAD_FLAGS (LOAD_FORMATS | LAMINA_LOAD_NO_SYNC | LAMINA_LOAD_SQUASH_OWNERS | LAMINA_LOAD_FOLLOW_LINKS)

static uint64_t import_flags(const struct lamina_load_options *options)
{
        return (options->flags & LAMINA_LOAD_NO_SYNC ? LAMINA_IMPORT_NO_SYNC : 0) |
               (options->flags & LAMINA_LOAD_SQUASH_OWNERS ? LAMINA_IMPORT_SQUASH_OWNERS : 0);
}

static void announce_layer(lamina_store *store, const lamina_layer *layer,
                           const struct lamina_load_options *options)
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        char digest[LAMINA_DIGEST_SIZE];
        const char *ref = options->tag ? own_tag_ref(store, options->tag, digest) : NULL;
        bool tagged =
                ref && lamina_image_stat(store, ref, &image) >= 0 && image.layer_id == lamina_layer_id(layer);
        char platform[LAMINA_PLATFORM_SIZE] = "";

        if (tagged)
                (void) lamina_image_platform(store, image.id, platform);

        options->loaded(options->userdata, &(struct lamina_loaded){
                                                   .struct_size = sizeof(struct lamina_loaded),
                                                   .image_id = tagged ? image.id : 0,
                                                   .layer_id = lamina_layer_id(layer),
                                                   .chain_id = lamina_layer_chain_id(layer),
                                                   .digest = tagged ? image.digest : "",
                                                   .manifest_digest = "",
                                                   .index_digest = "",
                                                   .platform = platform,
                                                   .tags = (const char *const[]){ options->tag, NULL },
                                           });
}

/* No bytes are a valid layer, but more often they are what a failed command left in a pipe. */
static void warn_if_empty(lamina_store *store, const lamina_layer *layer, struct observer *observer)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        struct digest of_nothing;

        if (lamina_stat_id(store, lamina_layer_id(layer), &info) >= 0 && info.size == 0 &&
            digest_compute("", 0, &of_nothing) >= 0 && strcmp(info.diff_id, DIGEST_TEXT(&of_nothing)) == 0)
                observer_warn(observer, "the input is empty, and so is the layer");
}

static int load_layer(lamina_store *store, struct input *input, const struct lamina_load_options *options)
{
        _cleanup_layer_ lamina_layer *layer = NULL;
        _cleanup_free_ struct lamina_label *labels = NULL;
        struct lamina_import_options import = {
                .struct_size = sizeof(import),
                .flags = import_flags(options),
                .parent = options->parent,
                .tag = options->tag,
                .labels = options->labels,
                .n_labels = options->n_labels,
                .max_size = options->max_size,
                .progress = options->progress,
                .warning = options->warning,
                .userdata = options->userdata,
        };
        int r;

        if (options->image)
                return error_set(-EINVAL, "it is a layer tar, which has no images to choose from");

        r = layer_image_check(store, options, input->bundle.origin.observer);
        if (r > 0) {
                import.flags |= LAMINA_IMPORT_EPHEMERAL;
                import.tag = NULL;
                r = label_leave_out_keep(&import.labels, &import.n_labels, &labels);
        }
        if (r < 0)
                return r;

        r = input->rewound ? transfer_import_fd(store, input->raw.fd, &import, &layer)
                           : transfer_import_source(store, &input->layer, &import, &layer);
        if (r >= 0 && options->tag && !import.tag)
                r = layer_image_add(store, layer, options);
        if (r >= 0)
                r = layer_image_label(store, layer, options);
        if (r < 0)
                return r;

        warn_if_empty(store, layer, input->bundle.origin.observer);
        if (options->loaded)
                announce_layer(store, layer, options);
        return 0;
}

static int load_images(lamina_store *store, struct bundle *bundle, const struct lamina_load_options *options)
{
        _cleanup_manifest_ struct manifest *images = NULL;
        const struct install install = {
                .store = store,
                .origin = &bundle->origin,
                .import_flags = import_flags(options),
                .max_size = options->max_size,
                .jobs = options->jobs,
                .labels = options->labels,
                .n_labels = options->n_labels,
                .loaded = options->loaded,
                .userdata = options->userdata,
        };
        int r;

        if (options->parent)
                return error_set(-EINVAL,
                                 "it is an image, which cannot have a parent (to take its files as a layer, "
                                 "use --format layer)");

        r = catalog_read(bundle, options->platform, options->image, &images);
        if (r < 0)
                return r;
        if (options->tag && images->next)
                return error_set(-EINVAL,
                                 "it holds several images, and a tag names one (choose it with --image)");

        r = options->tag ? manifest_add_tag(images, options->tag) : 0;
        return r < 0 ? r : install_images(&install, images, NULL);
}

static int check_options(const lamina_store *store, const struct lamina_load_options *options)
{
        struct platform platform;
        int r;

        if ((options->flags & LOAD_FORMATS) == LOAD_FORMATS)
                return error_set(-EINVAL, "the flags say that the input is both a layer and an image");

        r = options->tag ? tag_check_usable(store, options->tag) : 0;
        return r < 0 || !options->platform ? r : platform_parse(options->platform, &platform);
}

int lamina_load(lamina_store *store, int fd, const struct lamina_load_options *given)
{
        struct lamina_load_options options;
        struct observer observer;
        struct input input;
        int r;
        NO_CANCEL();
        GUARD_STDIO();

        r = store_check(store);
        if (r >= 0)
                r = options_read(&options, sizeof(options), given, LOAD_FLAGS);
        if (r >= 0)
                r = check_options(store, &options);
        if (r < 0)
                return r;

        observer = (struct observer) OBSERVER_INIT(options);
        r = input_open(&input, store, fd, &options, &observer);
        if (r >= 0)
                r = input.is_image ? load_images(store, &input.bundle, &options)
                                   : load_layer(store, &input, &options);
        input_done(&input);
        return r;
}
