/* SPDX-License-Identifier: Apache-2.0 */
#include "image/manifest-writer.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

static const struct {
        const char *manifest, *config, *layers[ENCODING_UNKNOWN];
} media_types[] = {
        [DIALECT_OCI] = { MEDIA_OCI_MANIFEST,
                          MEDIA_OCI_CONFIG,
                          { MEDIA_OCI_LAYER, MEDIA_OCI_LAYER "+gzip", MEDIA_OCI_LAYER "+zstd" } },
        [DIALECT_DOCKER] = { MEDIA_DOCKER_MANIFEST,
                             MEDIA_DOCKER_CONFIG,
                             { MEDIA_DOCKER_LAYER, MEDIA_DOCKER_LAYER ".gzip", MEDIA_DOCKER_LAYER ".zstd" } },
};

/* Annotations that point into a compressed blob, and would be false of any other. */
static const char *const blob_annotations[] = { "io.github.containers.zstd-chunked.",
                                                "io.containers.zstd-chunked.", "io.containers.estargz.",
                                                "containerd.io/snapshot/stargz/" };

enum dialect manifest_dialect(const struct manifest *manifest)
{
        const char *type = manifest->original.text ? json_member_text(manifest->document, "mediaType") : NULL;

        return type && strcmp(type, MEDIA_DOCKER_MANIFEST) == 0 ? DIALECT_DOCKER : DIALECT_OCI;
}

/* A manifest may have lost the annotations that say where a blob's table is. */
static bool is_same_blob(const struct manifest_layer *layer, const struct manifest_layer *old)
{
        return digest_equal(&layer->blob.digest, &old->blob.digest) && layer->blob.size == old->blob.size &&
               (!chunked_place_is_set(&layer->chunked) ||
                memcmp(&layer->chunked, &old->chunked, sizeof(old->chunked)) == 0);
}

static bool describes_blob(const char *key)
{
        for (size_t i = 0; i < ELEMENTSOF(blob_annotations); i++)
                if (text_after(key, blob_annotations[i]))
                        return true;
        return false;
}

static int copy_annotations(json_t *to, const json_t *from, bool same_blob)
{
        json_t *old = json_member(from, "annotations"), *kept = NULL;
        int r = 0;

        for (void *each = sym_json_object_iter(old); each && r >= 0;
             each = sym_json_object_iter_next(old, each)) {
                const char *key = sym_json_object_iter_key(each);

                if (!same_blob && describes_blob(key))
                        continue;
                if (!kept) {
                        kept = sym_json_object();
                        r = json_put(to, "annotations", kept);
                }
                if (r >= 0)
                        r = json_put(kept, key, json_incref(sym_json_object_iter_value(each)));
        }
        return r;
}

static int annotate_place(json_t *descriptor, const struct chunked_place *place)
{
        json_t *annotations = json_member(descriptor, "annotations");
        char table[96], split[96];
        int r = 0;

        if (!annotations) {
                annotations = sym_json_object();
                r = json_put(descriptor, "annotations", annotations);
        }

        (void) snprintf(table, sizeof(table), CHUNKED_PART_FORMAT ":%d", CHUNKED_PART_FIELDS(place->table),
                        CHUNKED_TABLE_TYPE);
        (void) snprintf(split, sizeof(split), CHUNKED_PART_FORMAT, CHUNKED_PART_FIELDS(place->split));
        if (r >= 0)
                r = json_put(annotations, CHUNKED_TABLE_DIGEST,
                             sym_json_string(DIGEST_TEXT(&place->table_digest)));
        if (r >= 0)
                r = json_put(annotations, CHUNKED_TABLE_POSITION, sym_json_string(table));
        return r < 0 ? r : json_put(annotations, CHUNKED_SPLIT_POSITION, sym_json_string(split));
}

static int add_layer(json_t *list, const struct manifest *manifest, size_t index,
                     const struct manifest_layer *layer, enum dialect dialect)
{
        const bool converted = dialect != manifest_dialect(manifest);
        const bool same_blob = manifest->original.text && is_same_blob(layer, &manifest->layers[index]);
        json_t *old = sym_json_array_get(json_member(manifest->document, "layers"), index), *descriptor;
        const enum layer_encoding encoding = manifest_layer_encoding(layer);
        int r;

        if (same_blob && !converted)
                return json_append(list, json_incref(old));

        descriptor = blob_to_descriptor(
                &layer->blob,
                media_types[dialect].layers[encoding == ENCODING_UNKNOWN ? ENCODING_GZIP : encoding]);
        r = json_append(list, descriptor);
        if (r < 0 || (converted && dialect == DIALECT_DOCKER))
                return r;

        r = copy_annotations(descriptor, old, same_blob);
        return r < 0 || !chunked_place_is_set(&layer->chunked) ? r
                                                               : annotate_place(descriptor, &layer->chunked);
}

/* All but the layers. */
static int begin(const struct manifest *manifest, enum dialect dialect, json_t **ret)
{
        const struct blob config = { .digest = manifest->config_digest, .size = manifest->config_size };
        const bool same_dialect = manifest->original.text && dialect == manifest_dialect(manifest);

        *ret = same_dialect
                       ? sym_json_deep_copy(manifest->document)
                       : sym_json_pack("{si ss so s[]}", "schemaVersion", 2, "mediaType",
                                       media_types[dialect].manifest, "config",
                                       blob_to_descriptor(&config, media_types[dialect].config), "layers");
        if (!*ret)
                return error_oom();
        return same_dialect || dialect == DIALECT_DOCKER ? 0
                                                         : copy_annotations(*ret, manifest->document, true);
}

static bool is_unchanged(const struct manifest *manifest, const struct manifest_layer *layers,
                         enum dialect dialect)
{
        if (!manifest->original.text || dialect != manifest_dialect(manifest))
                return false;

        for (size_t i = 0; i < manifest->n_layers; i++)
                if (!is_same_blob(&layers[i], &manifest->layers[i]))
                        return false;
        return true;
}

int manifest_write(const struct manifest *manifest, const struct manifest_layer *layers, enum dialect dialect,
                   struct document *ret)
{
        _cleanup_json_ json_t *list = sym_json_array(), *document = NULL;
        int r;

        if (is_unchanged(manifest, layers, dialect))
                return document_copy(ret, &manifest->original, media_types[dialect].manifest);

        r = begin(manifest, dialect, &document);
        for (size_t i = 0; i < manifest->n_layers && r >= 0; i++)
                r = add_layer(list, manifest, i, &layers[i], dialect);
        if (r >= 0)
                r = json_put(document, "layers", TAKE_PTR(list));
        return r < 0 ? r : document_from_json(ret, document, media_types[dialect].manifest);
}
