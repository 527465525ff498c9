/* SPDX-License-Identifier: Apache-2.0 */
/*
 * For each layer, the first of these that works: the blob that the image came with, which keeps the
 * manifest's digest; another blob that the layer has travelled as; a new one.
 */
#include "registry/push-blobs.h"

#include <string.h>

#include "base/text.h"
#include "chunked/writer.h"
#include "image/blob-hints.h"
#include "image/layer-workers.h"
#include "image/spool.h"
#include "registry/upload.h"
#include "tar/compress.h"

struct image_push {
        const struct blob_pusher *pusher;
        const struct stored_image *image;
        struct manifest_layer *layers;
        char repository[REFERENCE_TEXT_SIZE]; /* with the registry */
};

struct layer_push {
        const struct image_push *push;
        lamina_layer *handle;
        struct manifest_layer *layer;
        enum layer_encoding encoding; /* ENCODING_UNKNOWN if any will do */
        bool chunked;                 /* only a blob with a table will do */
        struct blob_hint hints[HINTS_MAX];
        size_t n_hints;
};

struct hashed_spool {
        struct sink sink;
        struct spool spool;
        struct hasher *hasher;
};

/* The functions that look for a blob return 1 if the repository has it now. */

static int link_from(const struct image_push *push, const struct blob *blob, const char *repository)
{
        const char *in_registry = text_after(repository, push->pusher->setup->reference.registry);

        if (!in_registry || *in_registry != '/' || strcmp(repository, push->repository) == 0)
                return 0;
        return upload_link(push->pusher->endpoint, blob, in_registry + 1);
}

static bool is_source(const struct stored_image *image, const char *repository)
{
        for (size_t i = 0; i < image->n_sources; i++)
                if (strcmp(image->sources[i], repository) == 0)
                        return true;
        return false;
}

static int find_original(const struct layer_push *job)
{
        const struct image_push *push = job->push;
        const struct blob *blob = &job->layer->blob;
        bool verified = false;
        int r;

        r = upload_probe(push->pusher->endpoint, blob);
        for (size_t i = 0; i < push->image->n_sources && r == 0; i++)
                r = link_from(push, blob, push->image->sources[i]);

        for (const struct blob_hint *hint = job->hints; hint < job->hints + job->n_hints; hint++) {
                if (!digest_equal(&hint->blob.digest, &blob->digest))
                        continue;
                verified |= hint->verified;
                if (r == 0 && !is_source(push->image, hint->repository))
                        r = link_from(push, blob, hint->repository);
        }

        if (r > 0)
                blob_hints_add(job->handle, job->layer, push->repository, verified);
        return r;
}

static int find_hinted(const struct layer_push *job, const struct blob_hint *hint)
{
        const struct image_push *push = job->push;
        const struct manifest_layer hinted = { .diff_id = job->layer->diff_id,
                                               .blob = hint->blob,
                                               .media_type = hint->media_type,
                                               .chunked = hint->chunked };
        const bool has_table = chunked_place_is_set(&hint->chunked);
        int r;

        if (job->encoding != ENCODING_UNKNOWN && manifest_layer_encoding(&hinted) != job->encoding)
                return 0;
        if (job->chunked && !has_table)
                return 0;

        /* A repository's unchecked word is good only for itself, or one image could spoil the pushes of
         * others. */
        if (!hint->verified && strcmp(hint->repository, push->repository) != 0)
                return 0;

        r = upload_probe(push->pusher->endpoint, &hint->blob)
                    ?: link_from(push, &hint->blob, hint->repository);
        if (r <= 0)
                return r;

        *job->layer = hinted;
        if (has_table && hint->verified)
                blob_hints_add_own(job->handle, job->layer, push->repository);
        else
                blob_hints_add(job->handle, job->layer, push->repository, hint->verified);
        return r;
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

static int write_whole(const struct layer_push *job, enum compression compression, struct sink *output)
{
        _cleanup_(compressor_freep) struct compressor *compressor = NULL;
        int r;

        r = compressor_new(compression, output, &compressor);
        if (r >= 0)
                r = stored_layer_write(job->handle, compressor_sink(compressor),
                                       job->push->pusher->setup->observer, "compress",
                                       DIGEST_TEXT(&job->layer->diff_id), 0);
        return r < 0 ? r : compressor_finish(compressor);
}

static int write_chunked(const struct layer_push *job, struct sink *output)
{
        struct observer *observer = job->push->pusher->setup->observer;
        const char *subject = DIGEST_TEXT(&job->layer->diff_id);
        _cleanup_(stored_layer_closep) struct tar_input *tar = NULL;
        struct chunked_result result;
        int r;

        r = stored_layer_open(job->handle, observer, "compress", subject, 0, &tar);
        if (r >= 0)
                r = chunked_write(tar, output, &result);
        if (r < 0)
                return r;

        job->layer->chunked = result.place;
        if (!chunked_place_is_set(&result.place))
                observer_warn(observer,
                              "the layer %s gets ordinary zstd, and can only be pulled whole, since %s",
                              subject, result.obstacle);
        return 0;
}

static int make_blob(const struct layer_push *job, struct hashed_spool *hashed)
{
        static const struct {
                enum compression compression;
                const char *media_type;
        } ways[] = {
                [ENCODING_PLAIN] = { COMPRESSION_NONE, MEDIA_OCI_LAYER },
                [ENCODING_GZIP] = { COMPRESSION_GZIP, MEDIA_OCI_LAYER "+gzip" },
                [ENCODING_ZSTD] = { COMPRESSION_ZSTD, MEDIA_OCI_LAYER "+zstd" },
                [ENCODING_UNKNOWN] = { COMPRESSION_GZIP, MEDIA_OCI_LAYER "+gzip" },
        };
        const struct blob_pusher *pusher = job->push->pusher;
        struct manifest_layer *layer = job->layer;
        int r;

        layer->chunked = (struct chunked_place){ 0 };
        r = spool_open(&hashed->spool, pusher->store, pusher->setup->observer);
        if (r >= 0)
                r = hasher_new(&hashed->hasher);
        if (r >= 0)
                r = job->chunked ? write_chunked(job, &hashed->sink)
                                 : write_whole(job, ways[job->encoding].compression, &hashed->sink);
        if (r < 0)
                return r;

        layer->blob = (struct blob){ .kind = BLOB_LAYER, .has_digest = true, .size = hashed->spool.size };
        layer->media_type = ways[job->encoding].media_type;
        return hasher_finish(hashed->hasher, &layer->blob.digest);
}

/* The blob is made first: its digest lets us ask, and another node may have pushed the very same one. */
static int push_new_blob(const struct layer_push *job)
{
        _cleanup_(hashed_spool_done) struct hashed_spool hashed = { .sink.write = hashed_write,
                                                                    .spool = SPOOL_INIT };
        struct endpoint *endpoint = job->push->pusher->endpoint;
        struct manifest_layer *layer = job->layer;
        int r;

        r = make_blob(job, &hashed);
        if (r >= 0)
                r = upload_probe(endpoint, &layer->blob);

        /* What a repository has only told us, as in a partial pull, may just have been borne out. */
        for (const struct blob_hint *hint = job->hints; hint < job->hints + job->n_hints && r == 0; hint++)
                if (!hint->verified && digest_equal(&hint->blob.digest, &layer->blob.digest))
                        r = link_from(job->push, &layer->blob, hint->repository);
        if (r == 0)
                r = upload_blob(endpoint, &layer->blob, NULL, hashed.spool.fd, DIGEST_TEXT(&layer->diff_id));
        if (r >= 0)
                blob_hints_add_own(job->handle, layer, job->push->repository);
        return r;
}

/* An image may repeat a layer, and even as different blobs. */
static size_t first_alike(const struct manifest *manifest, size_t index)
{
        const struct manifest_layer *layers = manifest->layers;
        size_t first = 0;

        while (!digest_equal(&layers[first].diff_id, &layers[index].diff_id) ||
               !digest_equal(&layers[first].blob.digest, &layers[index].blob.digest))
                first++;
        return first;
}

static bool has_had_table(const struct layer_push *job)
{
        for (size_t i = 0; i < job->n_hints; i++)
                if (chunked_place_is_set(&job->hints[i].chunked))
                        return true;
        return false;
}

static int push_layer(void *userdata, struct worker_job *worker)
{
        const struct image_push *push = userdata;
        const struct manifest *manifest = push->image->manifest;
        const struct manifest_layer *original = &manifest->layers[worker->index];
        const enum layer_encoding own = manifest_layer_encoding(original), asked = push->pusher->encoding;
        const bool came_chunked = own == ENCODING_ZSTD && chunked_place_is_set(&original->chunked);
        struct layer_push job = {
                .push = push,
                .handle = push->image->layers[worker->index],
                .layer = &push->layers[worker->index],
                .encoding = asked == ENCODING_UNKNOWN ? own : asked,
                .chunked = asked == ENCODING_UNKNOWN ? came_chunked : push->pusher->chunked,
        };
        const bool original_will_do =
                original->blob.has_digest && job.encoding == own && (came_chunked || !job.chunked);
        int r = 0;

        if (first_alike(manifest, worker->index) != worker->index)
                return 0;

        *job.layer = *original;
        job.n_hints = blob_hints_read(job.handle, job.hints);

        if (original_will_do)
                r = find_original(&job);
        for (size_t i = 0; i < job.n_hints && r == 0; i++)
                if (!original_will_do || !digest_equal(&job.hints[i].blob.digest, &original->blob.digest))
                        r = find_hinted(&job, &job.hints[i]);

        /* A committed image has no manifest to say how the layers of its base came. */
        if (job.encoding == ENCODING_UNKNOWN && !original->blob.has_digest && has_had_table(&job)) {
                job.encoding = ENCODING_ZSTD;
                job.chunked = true;
        }
        if (r == 0)
                r = push_new_blob(&job);
        return r < 0 ? error_prefix(r, "layer %zu", worker->index + 1) : 0;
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

int push_blobs(const struct blob_pusher *pusher, const struct stored_image *image,
               struct manifest_layer *layers)
{
        struct image_push push = { .pusher = pusher, .image = image, .layers = layers };
        const struct manifest *manifest = image->manifest;
        int r;

        reference_format_name(&pusher->setup->reference, push.repository);

        /* The config goes first, so that a wrong password shows before anything is compressed. */
        r = push_config(pusher->endpoint, manifest);
        if (r >= 0)
                r = layer_workers_run(manifest->n_layers, pusher->jobs, pusher->setup->observer, push_layer,
                                      &push);

        for (size_t i = 0; i < manifest->n_layers && r >= 0; i++)
                layers[i] = layers[first_alike(manifest, i)];
        return r;
}
