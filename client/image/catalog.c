/* SPDX-License-Identifier: Apache-2.0 */
#include "image/catalog.h"

#include <string.h>

#include "core/docker-names.h"
#include "core/provenance.h"
#include "core/resolve.h"

static int check_digest(const struct manifest *image, const char *name)
{
        const struct provenance provenance = { image->original.blob.digest, image->index.blob.digest };
        struct digest digest;

        if (docker_name_digest(name, &digest) && !provenance_has(&provenance, &digest))
                return error_set(-EINVAL, "the archive's manifest has another digest");
        return 0;
}

int catalog_add_tag(const struct catalog *catalog, struct manifest *image, const char *name)
{
        if (!name || !*name)
                return 0;
        if (name_check(name) >= 0 && check_digest(image, name) >= 0)
                return manifest_add_tag(image, name);

        observer_warn(catalog->bundle->origin.observer, "\"%.200s\" cannot be a tag, and is left out: %s",
                      name, lamina_last_error());
        return 0;
}

int catalog_skip(struct catalog *catalog, int result)
{
        if (result != -ENOEXEC && result != -EMEDIUMTYPE)
                return result;

        if (catalog->skipped != -ENOEXEC) {
                catalog->skipped = result;
                error_save(&catalog->skipped_error);
        }
        return 0;
}

static int check_layout_version(struct bundle *bundle)
{
        _cleanup_json_ json_t *layout = NULL;
        const char *version;
        int r;

        if (!bundle_has_file(bundle, FILE_OCI_LAYOUT))
                return 0;

        r = bundle_read_json(bundle, FILE_OCI_LAYOUT, &layout);
        if (r < 0)
                return r;

        version = json_member_text(layout, "imageLayoutVersion");
        if (version && strncmp(version, "1.", 2) != 0)
                return error_set(-EOPNOTSUPP, "the OCI layout has version \"%.40s\", and only 1.x is known",
                                 version);
        return 0;
}

/* In skopeo's "dir" format, manifest.json is the manifest or the index of one image, which has no name. */
static int read_dir_format(struct catalog *catalog)
{
        const struct blob file = { .kind = BLOB_MANIFEST,
                                   .size = BLOB_SIZE_UNKNOWN,
                                   .path = FILE_DOCKER_MANIFEST };
        _cleanup_document_ struct document root = { 0 };

        if (catalog->only)
                return 0;

        catalog->bundle->is_flat = true;
        return document_read(&root, &catalog->bundle->origin, &file)
                       ?: chooser_resolve(&catalog->chooser, &root, &catalog->images);
}

static int read_either(struct catalog *catalog)
{
        _cleanup_json_ json_t *index = NULL, *docker = NULL;
        struct bundle *bundle = catalog->bundle;
        bool has_index = bundle_has_file(bundle, FILE_OCI_INDEX);
        bool has_docker = bundle_has_file(bundle, FILE_DOCKER_MANIFEST);
        int r;

        if (!has_index && !has_docker)
                return error_set(
                        -EBADMSG,
                        bundle->is_directory
                                ? "the directory is not an image, as it has no index.json or manifest.json (pack a root filesystem with tar)"
                                : "the image archive has no index.json or manifest.json (if it is a layer, use --format layer)");

        r = has_index ? check_layout_version(bundle) : 0;
        if (r >= 0 && has_index)
                r = bundle_read_json(bundle, FILE_OCI_INDEX, &index);
        if (r < 0)
                return r;

        /* Docker 25 leaves the index empty when it saves an image by its id. */
        if (sym_json_array_size(json_member(index, "manifests")) == 0) {
                if (!has_docker)
                        return error_set(-EBADMSG, FILE_OCI_INDEX " lists no manifest");
                r = bundle_read_json(bundle, FILE_DOCKER_MANIFEST, &docker);
                if (r < 0)
                        return r;
                return bundle_is_dir_format(docker) ? read_dir_format(catalog)
                                                    : catalog_read_docker(catalog, docker);
        }

        /* Beside an index it only adds names, and may as well be some other program's file. */
        r = catalog_read_index(catalog, index);
        if (r >= 0 && has_docker && !catalog->only &&
            bundle_read_json(bundle, FILE_DOCKER_MANIFEST, &docker) >= 0)
                r = catalog_adopt_docker_tags(catalog, docker);
        return r;
}

int catalog_read(struct bundle *bundle, const char *platform, const char *only, struct manifest **ret)
{
        struct catalog catalog = { .bundle = bundle, .only = only };
        _cleanup_manifest_ struct manifest *images = NULL;
        int r;

        r = json_library_load();
        if (r >= 0)
                r = chooser_init(&catalog.chooser, &bundle->origin, platform);
        if (r >= 0)
                r = read_either(&catalog);
        images = catalog.images;
        if (r < 0)
                return r;

        if (images) {
                *ret = TAKE_PTR(images);
                return 0;
        }
        if (catalog.skipped < 0) {
                error_restore(&catalog.skipped_error);
                return catalog.skipped;
        }
        return only ? error_set(-ENOENT, "the archive has no image named \"%s\"", only)
                    : error_set(-EBADMSG, "the archive lists no image");
}
