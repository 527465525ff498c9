/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The manifest.json of a docker archive: for each image the paths of its config and its layers, and its
 * tags.
 */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "image/bounds.h"
#include "image/catalog.h"
#include "image/reference.h"

/*
 * The format has no digests, but some paths are one. For a layer that is so only below blobs/: elsewhere the
 * hex is an old Docker's id, or the DiffID, which is checked anyway.
 */
static struct blob blob_at(const char *path, enum blob_kind kind)
{
        struct blob blob = { .kind = kind, .size = BLOB_SIZE_UNKNOWN, .path = path };
        const char *plain = text_after(path, "./") ?: path, *hex = text_after(plain, BLOB_DIRECTORY);
        char text[LAMINA_DIGEST_SIZE];

        if (!hex && kind == BLOB_CONFIG)
                hex = text_after(plain, DIGEST_PREFIX) ?: plain;
        if (hex && strlen(hex) >= 64 && (hex[64] == '\0' || strcmp(hex + 64, ".json") == 0)) {
                (void) snprintf(text, sizeof(text), DIGEST_PREFIX "%.64s", hex);
                blob.has_digest = digest_parse(text, &blob.digest);
        }
        return blob;
}

static bool is_wanted(const struct catalog *catalog, const json_t *entry)
{
        const json_t *tags = json_member(entry, "RepoTags");

        for (size_t i = 0; catalog->only && i < sym_json_array_size(tags); i++) {
                const char *tag = json_text(sym_json_array_get(tags, i));

                if (tag && reference_same(tag, catalog->only))
                        return true;
        }
        return !catalog->only;
}

static int add_tags(const struct catalog *catalog, struct manifest *image, const json_t *entry)
{
        const json_t *tags = json_member(entry, "RepoTags");
        int r = 0;

        for (size_t i = 0; i < sym_json_array_size(tags) && r >= 0; i++)
                r = catalog_add_tag(catalog, image, json_text(sym_json_array_get(tags, i)));
        return r;
}

static int read_entry(struct catalog *catalog, json_t *entry)
{
        const char *config_path = json_member_text(entry, "Config");
        const json_t *layers = json_member(entry, "Layers");
        _cleanup_manifest_ struct manifest *image = NULL;
        struct blob config;
        int r;

        if (!config_path || (layers && !json_is_array(layers)))
                return error_set(-EBADMSG, "it needs a path as \"Config\" and a list as \"Layers\"");

        r = manifest_new(sym_json_array_size(layers), &image);
        if (r < 0)
                return r;
        image->document = json_incref(entry);

        for (size_t i = 0; i < image->n_layers; i++) {
                const char *path = json_text(sym_json_array_get(layers, i));

                if (!path)
                        return error_set(-EBADMSG, "its layer %zu is not a path", i + 1);
                image->layers[i].blob = blob_at(path, BLOB_LAYER);
        }

        config = blob_at(config_path, BLOB_CONFIG);
        r = manifest_read_config(image, &catalog->bundle->origin, &config);
        if (r >= 0)
                r = chooser_accept(&catalog->chooser, image);
        if (r >= 0)
                r = add_tags(catalog, image, entry);
        return r < 0 ? r : manifest_list_add(&catalog->images, &image);
}

int catalog_read_docker(struct catalog *catalog, const json_t *entries)
{
        if (!json_is_array(entries))
                return error_set(-EBADMSG,
                                 FILE_DOCKER_MANIFEST " is not a list of images, as in a docker archive");
        if (sym_json_array_size(entries) > MANIFESTS_MAX)
                return error_set(-E2BIG, FILE_DOCKER_MANIFEST " lists more than the limit of %d images",
                                 MANIFESTS_MAX);

        for (size_t i = 0; i < sym_json_array_size(entries); i++) {
                json_t *entry = sym_json_array_get(entries, i);
                int r = is_wanted(catalog, entry) ? catalog_skip(catalog, read_entry(catalog, entry)) : 0;

                if (r < 0)
                        return error_prefix(r, "image %zu of " FILE_DOCKER_MANIFEST, i + 1);
        }
        return 0;
}

/* Drops a name such as "v1" that is only the end of another, such as "app:v1". */
static void drop_partial_tags(struct manifest *image)
{
        for (size_t i = image->n_tags; i-- > 0;) {
                bool partial = false;

                for (size_t j = 0; j < image->n_tags && !partial; j++) {
                        const char *colon = strrchr(image->tags[j], ':');

                        partial = colon && strcmp(colon + 1, image->tags[i]) == 0;
                }
                if (partial) {
                        free(image->tags[i]);
                        memmove(&image->tags[i], &image->tags[i + 1],
                                (image->n_tags-- - i) * sizeof(*image->tags));
                }
        }
}

int catalog_adopt_docker_tags(struct catalog *catalog, const json_t *entries)
{
        for (size_t i = 0; i < sym_json_array_size(entries) && i < MANIFESTS_MAX; i++) {
                const json_t *entry = sym_json_array_get(entries, i);
                const struct blob config = blob_at(json_member_text(entry, "Config") ?: "", BLOB_CONFIG);
                struct manifest *image = catalog->images;
                int r;

                while (image && !(config.has_digest && digest_equal(&config.digest, &image->config_digest)))
                        image = image->next;
                if (!image)
                        continue;

                r = add_tags(catalog, image, entry);
                if (r < 0)
                        return r;
                drop_partial_tags(image);
        }
        return 0;
}
