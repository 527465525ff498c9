/* SPDX-License-Identifier: Apache-2.0 */
#include "image/manifest.h"

#include <string.h>

#include "base/error.h"
#include "image/bounds.h"
#include "image/reference.h"

/* NOLINTNEXTLINE(misc-no-recursion): a variant has none of its own */
void manifest_freep(struct manifest **manifest)
{
        while (*manifest) {
                struct manifest *first = *manifest;

                *manifest = first->next;
                for (size_t i = 0; i < first->n_tags; i++)
                        free(first->tags[i]);
                free(first->tags);
                free(first->layers);
                free(first->config);
                document_done(&first->original);
                document_done(&first->index);
                manifest_freep(&first->variants);
                json_unref(first->document);
                free(first);
        }
}

int manifest_new(size_t n_layers, struct manifest **ret)
{
        _cleanup_free_ struct manifest *manifest = NULL;

        if (n_layers > LAMINA_DEPTH_MAX)
                return error_set(-E2BIG, "the image has %zu layers, and overlayfs stacks at most %d",
                                 n_layers, LAMINA_DEPTH_MAX);

        manifest = calloc(1, sizeof(*manifest));
        if (!manifest)
                return error_oom();

        manifest->layers = calloc(n_layers + 1, sizeof(*manifest->layers));
        if (!manifest->layers)
                return error_oom();

        manifest->n_layers = n_layers;
        *ret = TAKE_PTR(manifest);
        return 0;
}

static int parse_config(struct manifest *manifest)
{
        _cleanup_json_ json_t *config = NULL;
        const json_t *rootfs, *diff_ids;
        const char *type;
        int r;

        r = json_parse(manifest->config, manifest->config_size, &config);
        if (r < 0)
                return r;

        rootfs = json_member(config, "rootfs");
        type = json_member_text(rootfs, "type");
        if (!json_is_object(rootfs) || (type && *type && strcmp(type, "layers") != 0))
                return error_set(-EBADMSG, "it has no rootfs of type \"layers\"");

        diff_ids = json_member(rootfs, "diff_ids");
        if (sym_json_array_size(diff_ids) != manifest->n_layers)
                return error_set(-EBADMSG, "it has %zu diff_ids, but the manifest has %zu layers",
                                 sym_json_array_size(diff_ids), manifest->n_layers);

        for (size_t i = 0; i < manifest->n_layers; i++) {
                const char *text = json_text(sym_json_array_get(diff_ids, i));

                if (!text || !digest_parse(text, &manifest->layers[i].diff_id))
                        return error_set(-EBADMSG, "entry %zu of its diff_ids is not a sha256 digest", i + 1);
        }

        platform_from_json(config, &manifest->platform);
        return digest_compute(manifest->config, manifest->config_size, &manifest->config_digest);
}

int manifest_read_config(struct manifest *manifest, struct origin *origin, const struct blob *config)
{
        int r;

        r = blob_read_whole(origin, config, &manifest->config, &manifest->config_size);
        if (r >= 0)
                r = parse_config(manifest);
        return r < 0 ? error_prefix(r, "config %s", BLOB_NAME(config)) : 0;
}

static bool is_image_config(const char *media_type)
{
        /* Docker 1.10 left the type out, and some of its successors wrote the last. */
        return !media_type || !*media_type || strcmp(media_type, MEDIA_OCI_CONFIG) == 0 ||
               strcmp(media_type, MEDIA_DOCKER_CONFIG) == 0 ||
               strcmp(media_type, "application/octet-stream") == 0;
}

static int parse_layer(const json_t *descriptor, struct manifest_layer *layer)
{
        const char *type = json_member_text(descriptor, "mediaType");
        int r;

        if (type && strstr(type, "+encrypted"))
                return error_set(-EOPNOTSUPP, "it is encrypted (decrypt it with `skopeo copy`)");

        /*
         * Attestations and signatures have the config of an image. Of other types, only the content
         * counts.
         */
        if (type && strstr(type, "+json"))
                return error_set(-EMEDIUMTYPE, "it is a \"%.200s\", not part of a container image", type);

        r = blob_from_descriptor(descriptor, BLOB_LAYER, &layer->blob);
        if (r < 0)
                return r;

        layer->media_type = type;
        layer->chunked = chunked_place_parse(json_member(descriptor, "annotations"), layer->blob.size);
        return 0;
}

int manifest_parse(struct origin *origin, json_t *document, struct manifest **ret)
{
        const json_t *config = json_member(document, "config"), *layers = json_member(document, "layers");
        const char *config_type = json_member_text(config, "mediaType");
        _cleanup_manifest_ struct manifest *manifest = NULL;
        struct blob config_blob;
        int r;

        if (json_member(document, "fsLayers"))
                return error_set(-EOPNOTSUPP,
                                 "it has Docker's retired schema 1 (convert it with `skopeo copy`)");
        if (!json_is_object(config) || (layers && !json_is_array(layers)))
                return error_set(-EBADMSG, "it is neither an image manifest nor an index");
        if (!is_image_config(config_type))
                return error_set(-EMEDIUMTYPE,
                                 "it is an artifact with a config of type \"%.200s\", not a container "
                                 "image",
                                 config_type);

        r = manifest_new(sym_json_array_size(layers), &manifest);
        if (r < 0)
                return r;
        manifest->document = json_incref(document);

        for (size_t i = 0; i < manifest->n_layers; i++) {
                r = parse_layer(sym_json_array_get(layers, i), &manifest->layers[i]);
                if (r < 0)
                        return error_prefix(r, "layer %zu", i + 1);
        }

        r = blob_from_descriptor(config, BLOB_CONFIG, &config_blob);
        if (r < 0)
                return error_prefix(r, "config");

        r = manifest_read_config(manifest, origin, &config_blob);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(manifest);
        return 0;
}

int manifest_adopt_original(struct manifest *manifest, struct document *original)
{
        _cleanup_free_ struct manifest_layer *layers = calloc(manifest->n_layers + 1, sizeof(*layers));
        _cleanup_json_ json_t *document = NULL;
        const json_t *descriptors;
        int r;

        r = layers ? document_parse(original, &document) : error_oom();
        if (r < 0)
                return r;

        descriptors = json_member(document, "layers");
        if (sym_json_array_size(descriptors) != manifest->n_layers)
                return error_set(-EBADMSG, "its manifest has %zu layers, not %zu",
                                 sym_json_array_size(descriptors), manifest->n_layers);

        for (size_t i = 0; i < manifest->n_layers; i++) {
                layers[i].diff_id = manifest->layers[i].diff_id;
                r = parse_layer(sym_json_array_get(descriptors, i), &layers[i]);
                if (r < 0)
                        return error_prefix(r, "layer %zu of its manifest", i + 1);
        }

        free(manifest->layers);
        manifest->layers = TAKE_PTR(layers);
        manifest->document = TAKE_PTR(document);
        manifest->original = *original;
        *original = (struct document){ 0 };
        return 0;
}

enum layer_encoding manifest_layer_encoding(const struct manifest_layer *layer)
{
        /* The types of OCI and of Docker both end with the name. */
        const size_t length = layer->media_type ? strlen(layer->media_type) : 0;
        const char *ending = length > 4 ? layer->media_type + length - 4 : "";

        if (digest_equal(&layer->blob.digest, &layer->diff_id))
                return ENCODING_PLAIN;
        if (strcmp(ending, "gzip") == 0)
                return ENCODING_GZIP;
        return strcmp(ending, "zstd") == 0 ? ENCODING_ZSTD : ENCODING_UNKNOWN;
}

size_t manifest_first_like(const struct manifest *manifest, size_t index)
{
        size_t first = 0;

        while (!digest_equal(&manifest->layers[first].diff_id, &manifest->layers[index].diff_id))
                first++;
        return first;
}

bool manifest_has_tag(const struct manifest *manifest, const char *tag)
{
        for (size_t i = 0; i < manifest->n_tags; i++)
                if (reference_same(manifest->tags[i], tag))
                        return true;
        return false;
}

int manifest_add_tag(struct manifest *manifest, const char *tag)
{
        char **tags;

        if (manifest_has_tag(manifest, tag))
                return 0;
        if (manifest->n_tags == TAGS_MAX)
                return error_set(-E2BIG, "the image has more than %d tags", TAGS_MAX);

        tags = reallocarray(manifest->tags, manifest->n_tags + 2, sizeof(*tags));
        if (!tags)
                return error_oom();
        manifest->tags = tags;

        tags[manifest->n_tags] = strdup(tag);
        if (!tags[manifest->n_tags])
                return error_oom();
        tags[++manifest->n_tags] = NULL;
        return 0;
}

int manifest_list_add(struct manifest **list, struct manifest **manifest)
{
        int r = 0;

        while (*list && !digest_equal(&(*list)->config_digest, &(*manifest)->config_digest))
                list = &(*list)->next;

        if (!*list) {
                *list = TAKE_PTR(*manifest);
                return 0;
        }

        for (size_t i = 0; i < (*manifest)->n_tags && r >= 0; i++)
                r = manifest_add_tag(*list, (*manifest)->tags[i]);

        if ((*manifest)->original.text) {
                (*manifest)->next = (*list)->variants;
                (*list)->variants = TAKE_PTR(*manifest);
        }
        manifest_freep(manifest);
        return r;
}
