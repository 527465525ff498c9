/* SPDX-License-Identifier: Apache-2.0 */
#include "image/stored.h"

#include <string.h>

#include "api/transfer.h"
#include "base/error.h"
#include "content/arriving.h"
#include "core/provenance.h"
#include "layer/base-image.h"
#include "layer/image-config.h"

/* What a ref names. Each may be 0. */
struct named {
        slot_id tag;
        slot_id image;
        slot_id top;
        struct provenance provenance;
};

void stored_image_done(struct stored_image *image)
{
        for (size_t i = image->layers ? image->manifest->n_layers : 0; i > 0; i--)
                transfer_releasep(&image->layers[i - 1]);
        free(TAKE_PTR(image->layers));
        manifest_freep(&image->manifest);

        while (image->n_sources > 0)
                free(image->sources[--image->n_sources]);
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
                        return arriving_refuse_stand_in(store, top)
                                       ?: error_set(
                                                  -EINVAL,
                                                  "\"%s\" is not an image or an imported layer (commit it first)",
                                                  info.name);
        }
        return 0;
}

/* import and commit print a ChainID, so that is what scripts have at hand. */
static int find(const lamina_store *store, const char *ref, struct named *ret)
{
        struct resolved found;
        int r;

        do {
                r = resolve(store, ref, &found);
                if (r >= 0 && found.image == 0)
                        r = base_image_on(store, found.layer, &found.image);
                if (r < 0)
                        return r;

                *ret = (struct named){ .tag = found.tag, .image = found.image, .top = found.layer };
                r = found.image ? provenance_of(store, found.image, found.tag, ref, &ret->provenance) : 0;
        } while (r == -ENOENT);
        return r;
}

static int take_tags(struct stored_image *image, lamina_store *store, const struct named *named)
{
        _cleanup_free_ char **tags = NULL;
        struct entry tag;
        int r;

        image->named_by_tag = named->tag != 0 && entry_peek(store, named->tag, &tag) >= 0;
        if (image->named_by_tag)
                return manifest_add_tag(image->manifest, tag.record.name);

        r = lamina_get_tags(store, named->image, &tags);
        for (size_t i = 0; r >= 0 && tags[i]; i++)
                r = manifest_add_tag(image->manifest, tags[i]);
        return r;
}

static int take_sources(struct stored_image *image, const lamina_store *store, const struct named *named)
{
        ENTRY(entry);

        if (entry_load(store, named->image, &entry) < 0)
                return 0;

        for (const struct provenance_item *item = NULL; (item = provenance_next(&entry.record, item));) {
                if (image->n_sources == ELEMENTSOF(image->sources) || !item->repository[0] ||
                    !digest_equal(&item->provenance.manifest, &named->provenance.manifest))
                        continue;

                image->sources[image->n_sources] = strdup(item->repository);
                if (!image->sources[image->n_sources++])
                        return error_oom();
        }
        return 0;
}

static int read_document(lamina_store *store, const char *digest, struct document *document)
{
        char *text = NULL;
        size_t size = 0;

        if (!*digest)
                return 0;
        return lamina_image_manifest(store, digest, &text, &size)
                       ?: document_adopt(document, text, size, NULL);
}

/* The image is whole without them, and this may be the way to rescue it. */
static void take_documents(struct manifest *manifest, lamina_store *store,
                           const struct provenance *provenance, struct observer *observer)
{
        _cleanup_document_ struct document original = { 0 };
        int r;

        r = read_document(store, PROVENANCE_TEXT(&provenance->manifest), &original);
        if (r >= 0 && original.text)
                r = manifest_adopt_original(manifest, &original);
        if (r >= 0)
                r = read_document(store, PROVENANCE_TEXT(&provenance->index), &manifest->index);
        if (r < 0)
                observer_warn(observer, "the image may not keep its digest: %s", lamina_last_error());
}

/* The first release sets tags without a manifest, even to an image that has one. */
static void warn_of_other_manifest(const lamina_store *store, const struct named *named,
                                   struct observer *observer)
{
        struct provenance latest;

        if (!*PROVENANCE_TEXT(&named->provenance.manifest) &&
            provenance_of(store, named->image, 0, NULL, &latest) >= 0 && *PROVENANCE_TEXT(&latest.manifest))
                observer_warn(
                        observer,
                        "this tag came with no manifest and gets a new one, though its image came as %s "
                        "under another name (use that name to keep it)",
                        PROVENANCE_TEXT(&latest.manifest));
}

static int read_image(struct stored_image *image, lamina_store *store, const struct named *named,
                      struct observer *observer)
{
        struct manifest *manifest = image->manifest;
        int r;

        r = lamina_image_config(store, named->image, &manifest->config, &manifest->config_size);
        if (r >= 0)
                r = take_tags(image, store, named);
        if (r >= 0)
                r = take_sources(image, store, named);
        if (r < 0)
                return r;

        take_documents(manifest, store, &named->provenance, observer);
        warn_of_other_manifest(store, named, observer);
        return 0;
}

static int make_config(struct manifest *manifest, lamina_store *store, slot_id top)
{
        _cleanup_free_ char *base = NULL;
        size_t size = 0;
        int r;

        r = lamina_layer_config(store, top, &base, &size);
        if (r < 0 && r != -ENODATA)
                return r;
        return config_for_layer(store, top, (struct bytes){ base, size }, &manifest->config,
                                &manifest->config_size);
}

int stored_image_open(struct stored_image *image, lamina_store *store, const char *ref,
                      struct observer *observer)
{
        _cleanup_json_ json_t *config = NULL;
        struct manifest *manifest;
        struct named named;
        int r;

        r = json_library_load();
        if (r >= 0)
                r = find(store, ref, &named);
        if (r >= 0)
                r = hold_layers(image, store, named.top);
        if (r < 0)
                return r;

        manifest = image->manifest;
        r = named.image ? read_image(image, store, &named, observer)
                        : make_config(manifest, store, named.top);
        if (r < 0)
                return r;

        /* The store takes any bytes for a config. */
        (void) json_parse(manifest->config, manifest->config_size, &config);
        platform_from_json(config, &manifest->platform);
        return digest_compute(manifest->config, manifest->config_size, &manifest->config_digest);
}
