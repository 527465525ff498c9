/* SPDX-License-Identifier: Apache-2.0 */
/* Writing images as the tar of an OCI layout. With a manifest.json it is also what `docker save` writes. */
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "api/transfer.h"
#include "base/sized.h"
#include "base/text.h"
#include "common/closed-stdio.h"
#include "core/docker-names.h"
#include "image/catalog.h"
#include "image/manifest-writer.h"
#include "image/reference.h"
#include "image/stored.h"
#include "tar/compress.h"
#include "tar/writer.h"

struct saver {
        struct sink *sink;
        struct observer *observer;
        json_t *index;  /* its descriptors */
        json_t *docker; /* the entries of manifest.json, or NULL */
        json_t *seen;   /* the keys are the paths and the names written so far; a layer's value is its size */
};

static int write_file(struct saver *saver, const char *path, const void *data, size_t size)
{
        if (sym_json_object_get(saver->seen, path))
                return 0;
        if (json_put(saver->seen, path, sym_json_true()) < 0)
                return -ENOMEM;

        return tar_write_entry(
                saver->sink, &(struct tar_entry){ .path = path, .mode = S_IFREG | 0644, .size = size }, data);
}

/* Takes over `document`. */
static int write_json(struct saver *saver, const char *path, json_t *document)
{
        _cleanup_free_ char *text = NULL;
        size_t size = 0;
        int r;

        r = json_format(document, &text, &size);
        json_unref(document);
        return r < 0 ? r : write_file(saver, path, text, size);
}

/* Uncompressed, a layer's blob is known before it is read, so nothing need be spooled. */
static int write_layer(struct saver *saver, lamina_layer *handle, struct manifest_layer *layer)
{
        char path[BLOB_PATH_SIZE];
        const json_t *earlier = sym_json_object_get(saver->seen, blob_path_format(&layer->diff_id, path));
        struct tar_entry entry = { .path = path,
                                   .mode = S_IFREG | 0644,
                                   .size = sym_json_integer_value(earlier) };
        int r = 0;

        if (!earlier) {
                r = stored_layer_size(handle, saver->observer, &entry.size);
                if (r >= 0)
                        r = json_put(saver->seen, path, sym_json_integer((json_int_t) entry.size));
                if (r >= 0)
                        r = tar_write_header(saver->sink, &entry);
                if (r >= 0)
                        r = stored_layer_write(handle, saver->sink, saver->observer, "export",
                                               DIGEST_TEXT(&layer->diff_id), entry.size);
                if (r >= 0)
                        r = tar_write_padding(saver->sink, entry.size);
        }

        layer->blob = (struct blob){
                .kind = BLOB_LAYER, .has_digest = true, .digest = layer->diff_id, .size = entry.size
        };
        layer->media_type = MEDIA_OCI_LAYER;
        return r;
}

static int add_to_index(struct saver *saver, const struct blob *manifest, const char *tag)
{
        json_t *descriptor = blob_to_descriptor(manifest, MEDIA_OCI_MANIFEST);
        char full[REFERENCE_TEXT_SIZE];
        struct reference reference;
        int r;

        r = json_append(saver->index, descriptor);
        if (r < 0 || !tag)
                return r;

        /* skopeo, umoci and podman go by the first; containerd and Docker by the second. */
        return json_put(descriptor, "annotations",
                        sym_json_pack("{ss ss*}", ANNOTATION_NAME, tag, ANNOTATION_FULL_NAME,
                                      reference_parse(tag, &reference) < 0
                                              ? NULL
                                              : reference_format(&reference, full)));
}

/* `docker load` refuses the whole archive for one name that is not REPOSITORY:TAG. */
static int add_docker_tag(struct saver *saver, json_t *tags, const char *tag)
{
        const char *last = strrchr(tag, '/') ?: tag;
        char text[REFERENCE_TEXT_SIZE + sizeof(":latest")];
        struct reference reference;

        if (reference_parse(tag, &reference) < 0) {
                observer_warn(saver->observer, "Docker will not see the tag \"%s\": %s", tag,
                              lamina_last_error());
                return 0;
        }
        if (reference.has_digest)
                return 0;

        (void) stpcpy(stpcpy(text, tag), strchr(last, ':') ? "" : ":latest");
        return json_append(tags, sym_json_string(text));
}

static int add_to_docker(struct saver *saver, const struct manifest *image)
{
        _cleanup_json_ json_t *tags = sym_json_array(), *layers = sym_json_array();
        char path[BLOB_PATH_SIZE];
        int r = 0;

        for (size_t i = 0; i < image->n_tags && r >= 0; i++)
                r = add_docker_tag(saver, tags, image->tags[i]);
        for (size_t i = 0; i < image->n_layers && r >= 0; i++)
                r = json_append(layers, sym_json_string(blob_path_format(&image->layers[i].diff_id, path)));
        if (r < 0)
                return r;

        return json_append(saver->docker, sym_json_pack("{ss sO sO}", "Config",
                                                        blob_path_format(&image->config_digest, path),
                                                        "RepoTags", tags, "Layers", layers));
}

/* A name with a digest is true only of those very bytes. */
static int add_names(struct saver *saver, const struct manifest *image, const struct document *manifest)
{
        bool listed = false;
        int r = 0;

        for (size_t i = 0; i < image->n_tags && r >= 0; i++) {
                struct digest digest;

                if (docker_name_digest(image->tags[i], &digest) &&
                    !digest_equal(&digest, &manifest->blob.digest)) {
                        observer_warn(
                                saver->observer,
                                "the name \"%s\" is left out, since the archive's manifest has another digest",
                                image->tags[i]);
                        continue;
                }

                r = add_to_index(saver, &manifest->blob, image->tags[i]);
                listed = true;
        }
        return r < 0 || listed ? r : add_to_index(saver, &manifest->blob, NULL);
}

static int write_image(struct saver *saver, const struct stored_image *stored)
{
        const struct manifest *image = stored->manifest;
        _cleanup_free_ struct manifest_layer *layers = calloc(image->n_layers + 1, sizeof(*layers));
        _cleanup_document_ struct document manifest = { 0 };
        char path[BLOB_PATH_SIZE];
        int r = layers ? 0 : error_oom();

        for (size_t i = 0; i < image->n_layers && r >= 0; i++) {
                layers[i].diff_id = image->layers[i].diff_id;
                r = write_layer(saver, stored->layers[i], &layers[i]);
        }
        if (r >= 0)
                r = write_file(saver, blob_path_format(&image->config_digest, path), image->config,
                               image->config_size);

        /* skopeo and umoci read no other types in a layout. */
        if (r >= 0)
                r = manifest_write(image, layers, DIALECT_OCI, &manifest);
        if (r >= 0)
                r = write_file(saver, blob_path_format(&manifest.blob.digest, path), manifest.text,
                               manifest.blob.size);
        if (r < 0)
                return r;

        if (image->original.text && !digest_equal(&image->original.blob.digest, &manifest.blob.digest))
                observer_warn(
                        saver->observer,
                        "the manifest's digest has changed from %s to %s, since an archive has plain layers and OCI's media types",
                        DOCUMENT_DIGEST(&image->original), DOCUMENT_DIGEST(&manifest));

        r = add_names(saver, image, &manifest);
        return r < 0 || !saver->docker ? r : add_to_docker(saver, image);
}

static int write_archive(struct sink *sink, struct observer *observer, bool for_docker,
                         const struct stored_image *images, size_t n)
{
        _cleanup_json_ json_t *index = sym_json_array(), *docker = sym_json_array(),
                              *seen = sym_json_object();
        struct saver saver = { sink, observer, index, for_docker ? docker : NULL, seen };
        int r;

        if (!index || !docker || !seen)
                return error_oom();

        r = write_json(&saver, FILE_OCI_LAYOUT, sym_json_pack("{ss}", "imageLayoutVersion", "1.0.0"));
        if (r >= 0)
                r = tar_write_entry(sink, &(struct tar_entry){ .path = "blobs/", .mode = S_IFDIR | 0755 },
                                    NULL);
        if (r >= 0)
                r = tar_write_entry(
                        sink, &(struct tar_entry){ .path = BLOB_DIRECTORY, .mode = S_IFDIR | 0755 }, NULL);
        for (size_t i = 0; i < n && r >= 0; i++)
                r = write_image(&saver, &images[i]);
        if (r >= 0)
                r = write_json(&saver, FILE_OCI_INDEX,
                               sym_json_pack("{si ss sO}", "schemaVersion", 2, "mediaType", MEDIA_OCI_INDEX,
                                             "manifests", index));
        if (r >= 0 && for_docker)
                r = write_json(&saver, FILE_DOCKER_MANIFEST, json_incref(docker));
        return r < 0 ? r : tar_write_end(sink);
}

/* Opens `ref` as the next of `images`, or only adds its tags if that image is among them. */
static int add_image(lamina_store *store, const char *ref, struct observer *observer,
                     struct stored_image *images, size_t *n)
{
        struct stored_image *image = &images[(*n)++];
        int r;

        r = stored_image_open(image, store, ref, observer);
        for (struct stored_image *other = images; r >= 0 && other < image; other++)
                if (digest_equal(&other->manifest->config_digest, &image->manifest->config_digest) &&
                    digest_equal(&other->manifest->original.blob.digest,
                                 &image->manifest->original.blob.digest)) {
                        for (size_t i = 0; i < image->manifest->n_tags && r >= 0; i++)
                                r = manifest_add_tag(other->manifest, image->manifest->tags[i]);
                        stored_image_done(&images[--*n]);
                        break;
                }
        return r < 0 ? error_prefix(r, "cannot export \"%s\"", ref) : 0;
}

static int save_images(lamina_store *store, const char *const *refs, size_t n_refs, struct sink *sink,
                       struct observer *observer, bool for_docker)
{
        _cleanup_free_ struct stored_image *images = calloc(n_refs, sizeof(*images));
        size_t n = 0;
        int r = 0;

        if (!images)
                return error_oom();

        /* All are held before the first byte is written. */
        for (size_t i = 0; i < n_refs && r >= 0; i++)
                r = add_image(store, refs[i], observer, images, &n);
        if (r >= 0)
                r = write_archive(sink, observer, for_docker, images, n);

        while (n > 0)
                stored_image_done(&images[--n]);
        return r;
}

static int save_layer(lamina_store *store, const char *ref, struct sink *sink, struct observer *observer)
{
        _cleanup_layer_ lamina_layer *layer = NULL;
        int r;

        r = lamina_get(store, ref, &layer);
        return r < 0 ? r : stored_layer_write(layer, sink, observer, "export", ref, 0);
}

static int on_stalled(void *observer)
{
        return observer_progress(observer, "write", "", 0, 0);
}

int lamina_save(lamina_store *store, const char *const *refs, int fd, const struct lamina_save_options *given)
{
        const uint64_t formats = LAMINA_SAVE_DOCKER | LAMINA_SAVE_LAYER,
                       compressions = LAMINA_SAVE_GZIP | LAMINA_SAVE_ZSTD;
        _cleanup_(compressor_freep) struct compressor *compressor = NULL;
        struct lamina_save_options options;
        struct observer observer;
        struct fd_sink output;
        size_t n_refs = 0;
        int r;
        NO_CANCEL();
        GUARD_STDIO();

        r = store_check(store);
        if (r >= 0)
                r = options_read(&options, sizeof(options), given, formats | compressions);
        if (r < 0)
                return r;
        if ((options.flags & formats) == formats || (options.flags & compressions) == compressions)
                return error_set(-EINVAL, "the flags ask for two formats, or two compressions");

        while (refs && refs[n_refs])
                n_refs++;
        if (n_refs == 0 || (n_refs > 1 && (options.flags & LAMINA_SAVE_LAYER)))
                return error_set(-EINVAL, "cannot export %zu refs in this format", n_refs);

        observer = (struct observer) OBSERVER_INIT(options);
        fd_sink_init(&output, fd, on_stalled, &observer);
        r = compressor_new(options.flags & LAMINA_SAVE_GZIP   ? COMPRESSION_GZIP
                           : options.flags & LAMINA_SAVE_ZSTD ? COMPRESSION_ZSTD
                                                              : COMPRESSION_NONE,
                           &output.sink, &compressor);
        if (r < 0)
                return r;

        r = options.flags & LAMINA_SAVE_LAYER
                    ? save_layer(store, refs[0], compressor_sink(compressor), &observer)
                    : save_images(store, refs, n_refs, compressor_sink(compressor), &observer,
                                  options.flags & LAMINA_SAVE_DOCKER);
        return r < 0 ? r : compressor_finish(compressor);
}
