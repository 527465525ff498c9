/* SPDX-License-Identifier: Apache-2.0 */
#include "image/install.h"

#include "api/transfer.h"
#include "layer/image-config.h"
#include "layer/own-tag.h"
#include "layer/tag.h"
#include "records/labels.h"

struct placed {
        const struct manifest *image;
        lamina_layer *top;
        struct new_image stored;
};

/* The manifest that a tag came with. */
static const struct manifest *variant_of(const struct manifest *image, const char *tag)
{
        for (const struct manifest *variant = image->variants; variant; variant = variant->next)
                if (manifest_has_tag(variant, tag))
                        return variant;
        return image;
}

static int check_tags(const lamina_store *store, const struct manifest *image)
{
        int r = 0;

        for (size_t i = 0; i < image->n_tags && r >= 0; i++) {
                const struct manifest *variant = variant_of(image, image->tags[i]);

                r = tag_check(
                        store, image->tags[i],
                        &(struct provenance){ variant->original.blob.digest, variant->index.blob.digest });
        }
        return r;
}

static int create(const struct install *install, struct placed *placed)
{
        const struct manifest *image = placed->image;
        lamina_store *store = install->store;
        uint64_t flags = (install->import_flags & LAMINA_IMPORT_NO_SYNC ? LAMINA_IMAGE_NO_SYNC : 0) |
                         (install->repository ? LAMINA_IMAGE_PULLED : 0);
        int r;

        r = transfer_add_image(store, placed->top, (struct bytes){ image->config, image->config_size }, flags,
                               image->n_tags == 0, &placed->stored);
        if (r < 0)
                return error_prefix(r, "cannot store the image %s", DIGEST_TEXT(&image->config_digest));

        return install->n_labels > 0
                       ? lamina_set_labels(store, placed->stored.id, install->labels, install->n_labels, 0)
                       : 0;
}

static int keep_manifest(const struct install *install, const struct placed *placed,
                         const struct manifest *variant)
{
        const struct manifest *image = placed->image;
        _cleanup_free_ const char **tags = calloc(image->n_tags + 1, sizeof(*tags));
        size_t n = 0;

        if (!tags)
                return error_oom();

        for (size_t i = 0; i < image->n_tags; i++)
                if (variant_of(image, image->tags[i]) == variant)
                        tags[n++] = image->tags[i];

        return lamina_image_add_manifest(install->store, placed->stored.id, variant->original.text,
                                         variant->original.blob.size,
                                         &(struct lamina_manifest_options){
                                                 .struct_size = sizeof(struct lamina_manifest_options),
                                                 .index = variant->index.text,
                                                 .index_size = variant->index.blob.size,
                                                 .repository = install->repository,
                                                 .tags = tags,
                                         });
}

static int tag(const struct install *install, const struct placed *placed)
{
        const struct manifest *image = placed->image;
        int r = 0;

        if (image->original.text) {
                for (const struct manifest *variant = image->variants; variant && r >= 0;
                     variant = variant->next)
                        r = keep_manifest(install, placed, variant);
                if (r >= 0)
                        r = keep_manifest(install, placed, image);
                if (r != -EOPNOTSUPP)
                        return r;

                observer_warn(install->origin->observer,
                              "the service is too old to keep the image's manifest (restart it)");
                r = 0;
        }

        for (size_t i = 0; i < image->n_tags && r >= 0; i++)
                r = transfer_tag(install->store, &placed->stored, &image->config_digest, image->tags[i]);
        return r;
}

/* lamina.keep belongs to the names that it was given with. Another client may have removed one already. */
static int keep_tags(const struct install *install, const struct manifest *image)
{
        const struct lamina_label *keep = labels_last_change(install->labels, install->n_labels, LABEL_KEEP);
        int r = 0;

        for (size_t i = 0; keep && i < image->n_tags && r >= 0; i++) {
                char digest[LAMINA_DIGEST_SIZE];
                const char *ref = own_tag_ref(install->store, image->tags[i], digest);

                r = ref ? lamina_set_labels_ref(install->store, ref, keep, 1, 0) : 0;
                if (r == -ENOENT)
                        r = 0;
        }
        return r;
}

static void announce(const struct install *install, const struct placed *placed)
{
        const struct manifest *image = placed->image;
        char platform[LAMINA_PLATFORM_SIZE];
        const struct lamina_loaded loaded = {
                .struct_size = sizeof(loaded),
                .image_id = placed->stored.id,
                .layer_id = placed->top ? lamina_layer_id(placed->top) : 0,
                .chain_id = placed->top ? lamina_layer_chain_id(placed->top) : "",
                .digest = DIGEST_TEXT(&image->config_digest),
                .manifest_digest = DOCUMENT_DIGEST(&image->original),
                .index_digest = DOCUMENT_DIGEST(&image->index),
                .platform = config_platform((struct bytes){ image->config, image->config_size }, platform),
                .downloaded_bytes = install->origin->observer->downloaded,
                .spared_bytes = install->origin->observer->spared,
                .tags = image->tags ? (const char *const *) image->tags : (const char *const[]){ NULL },
        };

        if (install->loaded)
                install->loaded(install->userdata, &loaded);
}

/* Until a tag is set, only our handles keep what is new. So a failure, or our death, takes it away again. */
static int place(const struct install *install, struct placed *all, size_t n)
{
        int r = labels_check(install->labels, install->n_labels);

        for (size_t i = 0; i < n && r >= 0; i++)
                r = check_tags(install->store, all[i].image);
        for (size_t i = 0; i < n && r >= 0; i++)
                r = install_layers(install, all[i].image, &all[i].top);
        if (r >= 0)
                r = observer_progress(install->origin->observer, "tag", "", 0, 0);
        if (r >= 0 && install->origin->before_tags)
                install->origin->before_tags(install->origin);
        for (size_t i = 0; i < n && r >= 0; i++)
                r = create(install, &all[i]);
        for (size_t i = 0; i < n && r >= 0; i++)
                r = tag(install, &all[i]) ?: keep_tags(install, all[i].image);
        for (size_t i = 0; i < n && r >= 0; i++)
                announce(install, &all[i]);
        return r;
}

int install_images(const struct install *install, const struct manifest *images, lamina_layer **ret_top)
{
        _cleanup_free_ struct placed *all = NULL;
        size_t n = 0;
        int r;

        for (const struct manifest *image = images; image; image = image->next)
                n++;

        all = calloc(n + 1, sizeof(*all));
        if (!all)
                return error_oom();
        for (size_t i = 0; i < n; i++, images = images->next)
                all[i].image = images;

        r = place(install, all, n);
        if (r >= 0)
                handle_give(&all[0].top, ret_top);

        for (size_t i = 0; i < n; i++) {
                transfer_releasep(&all[i].stored.hold);
                transfer_releasep(&all[i].top);
        }
        return r < 0 ? r : 0;
}
