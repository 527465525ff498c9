/* SPDX-License-Identifier: Apache-2.0 */
/* Pushing: for each layer find a blob that the registry has, or make and upload one; then the config and the
 * manifest. */
#include <string.h>

#include "base/sized.h"
#include "base/text.h"
#include "core/store.h"
#include "image/blob-hints.h"
#include "image/layer-workers.h"
#include "image/spool.h"
#include "image/stored.h"
#include "registry/upload.h"
#include "tar/compress.h"

struct pusher {
        lamina_store *store;
        const struct stored_image *image;
        const struct endpoint_setup *setup;
        struct endpoint *endpoint;
        char repository[REFERENCE_TEXT_SIZE]; /* with the registry */
        bool zstd;
};

struct hashed_spool {
        struct sink sink;
        struct spool spool;
        struct hasher *hasher;
};

static int try_hint(const struct pusher *pusher, const struct blob_hint *hint)
{
        const char *in_registry = text_after(hint->repository, pusher->setup->reference.registry);
        bool same_repository = strcmp(hint->repository, pusher->repository) == 0;
        int r;

        /* A repository's unchecked word is good only for itself, or one image could spoil the pushes of
         * others. */
        if (!hint->verified && !same_repository)
                return 0;

        r = upload_probe(pusher->endpoint, &hint->blob);
        if (r != 0 || same_repository || !in_registry || *in_registry != '/')
                return r;
        return upload_link(pusher->endpoint, &hint->blob, in_registry + 1);
}

/* Returns 1 if the registry has the layer as a blob that we know of. */
static int find_known_blob(const struct pusher *pusher, lamina_layer *handle, struct manifest_layer *layer)
{
        struct blob_hint hints[HINTS_MAX];
        size_t n = blob_hints_read(handle, hints);

        for (size_t i = 0; i < n; i++) {
                int r = try_hint(pusher, &hints[i]);

                if (r < 0)
                        return r;
                if (r > 0) {
                        layer->blob = hints[i].blob;
                        layer->media_type = hints[i].media_type;
                        blob_hints_add(handle, layer, pusher->repository, hints[i].verified);
                        return 1;
                }
        }
        return 0;
}

static int hashed_write(struct sink *sink, const void *data, size_t size)
{
        struct hashed_spool *hashed = (struct hashed_spool *) sink;

        hasher_update(hashed->hasher, data, size);
        return hashed->spool.sink.write(&hashed->spool.sink, data, size);
}

static void hashed_spool_done(struct hashed_spool *hashed)
{
        spool_close(&hashed->spool);
        hasher_freep(&hashed->hasher);
}

static int make_blob(const struct pusher *pusher, lamina_layer *handle, struct manifest_layer *layer,
                     struct hashed_spool *hashed)
{
        _cleanup_(compressor_freep) struct compressor *compressor = NULL;
        int r;

        r = spool_open(&hashed->spool, pusher->store, pusher->setup->observer);
        if (r >= 0)
                r = hasher_new(&hashed->hasher);
        if (r >= 0)
                r = compressor_new(pusher->zstd ? COMPRESSION_ZSTD : COMPRESSION_GZIP, &hashed->sink,
                                   &compressor);
        if (r >= 0)
                r = stored_layer_write(handle, compressor_sink(compressor), pusher->setup->observer,
                                       "compress", DIGEST_TEXT(&layer->diff_id), 0);
        if (r >= 0)
                r = compressor_finish(compressor);
        if (r < 0)
                return r;

        layer->blob = (struct blob){ .kind = BLOB_LAYER, .has_digest = true, .size = hashed->spool.size };
        layer->media_type = pusher->zstd ? MEDIA_OCI_LAYER "+zstd" : MEDIA_OCI_LAYER "+gzip";
        return hasher_finish(hashed->hasher, &layer->blob.digest);
}

/* The blob is made first: its digest lets us ask, and another node may have pushed the very same one. */
static int push_new_blob(const struct pusher *pusher, lamina_layer *handle, struct manifest_layer *layer)
{
        _cleanup_(hashed_spool_done) struct hashed_spool hashed = { .sink.write = hashed_write,
                                                                    .spool = SPOOL_INIT };
        int r;

        r = make_blob(pusher, handle, layer, &hashed);
        if (r >= 0)
                r = upload_probe(pusher->endpoint, &layer->blob);
        if (r == 0)
                r = upload_blob(pusher->endpoint, &layer->blob, NULL, hashed.spool.fd,
                                DIGEST_TEXT(&layer->diff_id));
        if (r >= 0)
                blob_hints_add(handle, layer, pusher->repository, true);
        return r;
}

static int push_layer(void *userdata, struct worker_job *job)
{
        const struct pusher *pusher = userdata;
        struct manifest_layer *layer = &pusher->image->manifest->layers[job->index];
        lamina_layer *handle = pusher->image->layers[job->index];
        int r;

        if (manifest_first_like(pusher->image->manifest, job->index) != job->index)
                return 0;

        r = find_known_blob(pusher, handle, layer);
        if (r == 0)
                r = push_new_blob(pusher, handle, layer);
        return r < 0 ? error_prefix(r, "layer %zu", job->index + 1) : 0;
}

static int push_config(struct endpoint *endpoint, const struct manifest *manifest)
{
        const struct blob blob = { .digest = manifest->config_digest, .size = manifest->config_size };
        int r;

        r = upload_probe(endpoint, &blob);
        if (r == 0)
                r = upload_blob(endpoint, &blob, manifest->config, -EBADF, DIGEST_TEXT(&blob.digest));
        return r < 0 ? error_prefix(r, "its config") : 0;
}

static int push(struct pusher *pusher, uint64_t jobs, struct digest *ret)
{
        _cleanup_(endpoints_freep) struct endpoint *endpoint = NULL;
        const struct reference *reference = &pusher->setup->reference;
        struct manifest *manifest = pusher->image->manifest;
        _cleanup_free_ char *text = NULL;
        struct blob blob;
        int r;

        if (reference->has_digest)
                return error_set(-EINVAL, "the name has a digest, which only the push can tell (give a tag)");

        r = endpoints_new(pusher->setup, &endpoint);
        if (r < 0)
                return r;
        pusher->endpoint = endpoint;
        reference_format_name(reference, pusher->repository);

        /* The config goes first, so that a wrong password shows before anything is compressed. */
        r = push_config(endpoint, manifest);
        if (r >= 0)
                r = layer_workers_run(manifest->n_layers, jobs, pusher->setup->observer, push_layer, pusher);
        if (r < 0)
                return r;

        for (size_t i = 0; i < manifest->n_layers; i++)
                manifest->layers[i] = manifest->layers[manifest_first_like(manifest, i)];

        r = manifest_format(manifest, &text, &blob);
        if (r >= 0)
                r = upload_manifest(endpoint, &blob, text, reference->tag);
        if (r < 0)
                return error_prefix(r, "its manifest");

        *ret = blob.digest;
        return 0;
}

int lamina_push(lamina_store *store, const char *ref, const char *image,
                const struct lamina_push_options *given, char *ret_digest)
{
        _cleanup_(stored_image_done) struct stored_image stored = { 0 };
        struct lamina_push_options options;
        struct observer observer;
        struct endpoint_setup setup = { .observer = &observer, .push = true };
        struct pusher pusher = { .store = store, .image = &stored, .setup = &setup };
        char name[REFERENCE_TEXT_SIZE];
        struct digest digest;
        int r;
        NO_CANCEL();

        r = store_check(store);
        if (r >= 0)
                r = options_read(&options, sizeof(options), given, LAMINA_PUSH_ZSTD);
        if (r >= 0)
                r = stored_image_open(&stored, store, ref);
        if (r >= 0 && !image && !stored.named_by_tag)
                r = error_set(
                        -EINVAL,
                        "it is not a tag, so it does not say where to push (name the image in the registry)");
        if (r >= 0)
                r = endpoint_setup_init(&setup, image ?: stored.manifest->tags[0], options.registry);
        if (r < 0)
                return error_prefix(r, "cannot push \"%s\"", ref ?: "");

        observer = (struct observer) OBSERVER_INIT(options);
        pusher.zstd = options.flags & LAMINA_PUSH_ZSTD;
        r = push(&pusher, options.jobs, &digest);
        if (r < 0)
                return error_prefix(r, "cannot push to \"%s\"", reference_format(&setup.reference, name));

        if (ret_digest)
                digest_format(&digest, ret_digest);
        return 0;
}
