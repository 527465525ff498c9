/* SPDX-License-Identifier: Apache-2.0 */
/* Finding or making the arriving layers of a stream, from the tables of contents alone. */
#include <string.h>

#include "content/form.h"
#include "content/probe.h"
#include "core/handle.h"
#include "image/layer-workers.h"
#include "import/existing.h"
#include "import/outline.h"
#include "registry/file-fetch.h"
#include "registry/streaming.h"

/* Tables are small, so the round trips count, and not the bytes. */
#define TABLES_AT_ONCE 8

struct place {
        struct digest chain_id;
        char name[ARRIVING_NAME_SIZE];
        lamina_layer *handle;
};

struct start {
        lamina_stream *stream;
        struct place *places;
        size_t n_present; /* the layers from here on are to be made */
        char image[REFERENCE_TEXT_SIZE];
};

struct start_job {
        struct start *start;
        struct worker_job *job;
        size_t index;
};

/*
 * Nothing ties a table to a DiffID until all files are there. So a name stands for all the tables that a
 * layer is made from, and no image can put its files into another's job. The top one also stands for its
 * config.
 */
static int name_layers(const struct manifest *image, struct place **ret)
{
        _cleanup_free_ struct place *places = calloc(image->n_layers + 1, sizeof(*places));
        struct digest key = { 0 };

        if (!places)
                return error_oom();

        for (size_t i = 0; i < image->n_layers; i++) {
                const struct manifest_layer *layer = &image->layers[i];
                const struct digest parts[] = { key, layer->diff_id, layer->chunked.table_digest,
                                                i + 1 == image->n_layers ? image->config_digest : key };
                const int r = digest_compute(parts, sizeof(parts), &key)
                                      ?: digest_chain(i > 0 ? &places[i - 1].chain_id : NULL, &layer->diff_id,
                                                      &places[i].chain_id);

                if (r < 0)
                        return r;
                hex_format(key.bytes, ARRIVING_KEY_SIZE, stpcpy(places[i].name, ARRIVING_PREFIX));
        }

        *ret = TAKE_PTR(places);
        return 0;
}

/* Holds the topmost layer that the store has, whole or arriving. Returns 1 if it is whole. */
static int hold_present(struct start *start)
{
        lamina_store *store = start->stream->puller.store;

        for (start->n_present = start->stream->image->n_layers; start->n_present > 0; start->n_present--) {
                struct place *place = &start->places[start->n_present - 1];
                int r;

                r = existing_hold(store, DIGEST_TEXT(&place->chain_id), &place->handle);
                if (r != -ENOENT)
                        return r < 0 ? r : 1;

                r = outline_hold(store, place->name, &place->handle);
                if (r != -ENOENT)
                        return r;
        }
        return 1;
}

static int check_streamable(const struct start *start)
{
        const lamina_stream *stream = start->stream;
        lamina_store *store = stream->puller.store;
        const size_t n = start->n_present;
        int r;

        for (size_t i = n; i < stream->image->n_layers; i++)
                if (!chunked_place_is_set(&stream->image->layers[i].chunked))
                        return error_set(
                                -EOPNOTSUPP,
                                "layer %zu has no table of contents (push it with --compress zstd:chunked)",
                                i + 1);

        r = stream->options.flags & LAMINA_PULL_DIRECTORIES
                    ? 0
                    : form_choose(store, n > 0 ? &start->places[n - 1].chain_id : NULL);
        if (r == 0 && !(stream->options.flags & LAMINA_PULL_DIRECTORIES) && form_choose(store, NULL) > 0)
                return error_set(-EOPNOTSUPP,
                                 "the store has layer %zu as a directory (see laminactl convert)", n);
        if (r == 0)
                return error_set(
                        -EOPNOTSUPP,
                        "its layers would be directories, and not have the shared form (that takes root, Linux 6.16 with EROFS, and laminactl config --layer-form shared)");
        return r < 0 ? r : probe_gate(store);
}

static int open_blob(lamina_stream *stream, size_t index)
{
        struct streamed_layer *layer = &stream->layers[index];

        layer->stream = stream;
        return layer->blob ? 0
                           : ranged_blob_new(stream->puller.endpoints, &stream->image->layers[index].blob,
                                             &layer->blob);
}

static int get_contents(void *userdata, struct chunked_contents **ret)
{
        const struct start_job *job = userdata;
        lamina_stream *stream = job->start->stream;

        return open_blob(stream, job->index)
                       ?: file_fetch_contents(stream->layers[job->index].blob,
                                              &stream->image->layers[job->index].chunked, &stream->observer,
                                              ret);
}

static int get_parent(void *userdata, slot_id *ret)
{
        const struct start_job *job = userdata;
        const int r = job->job->index > 0 ? layer_workers_await_previous(job->job) : 0;

        if (r >= 0)
                *ret = job->index > 0 ? job->start->places[job->index - 1].handle->id : 0;
        return r;
}

static int make_layer(void *userdata, struct worker_job *worker_job)
{
        struct start *start = userdata;
        lamina_stream *stream = start->stream;
        const struct manifest *image = stream->image;
        struct start_job job = { start, worker_job, start->n_present + worker_job->index };
        struct place *place = &start->places[job.index];
        const struct outline_request request = {
                .name = place->name,
                .config = { job.index + 1 == image->n_layers ? image->config : NULL, image->config_size },
                .image = start->image,
                .max_size = stream->options.max_size,
                .observer = &stream->observer,
                .get_contents = get_contents,
                .get_parent = get_parent,
                .userdata = &job,
        };
        const int r = outline_import(stream->puller.store, &request, &place->handle);

        return r < 0 && r != -ECANCELED ? error_prefix(r, "layer %zu", job.index + 1) : r;
}

/* Whoever made the top one may have found fewer layers whole than we did. */
static int open_layers(lamina_stream *stream)
{
        lamina_store *store = stream->puller.store;
        size_t index = stream->image->n_layers;
        struct entry layer;
        int r = 0;

        for (slot_id id = stream->top->id;
             r >= 0 && index-- > 0 && entry_peek(store, id, &layer) >= 0 && layer_is_arriving(&layer);
             id = layer.record.parent)
                r = open_blob(stream, index) ?: arriving_files_open(store, id, &stream->layers[index].files);
        return r;
}

static void name_image(struct start *start)
{
        struct reference reference = start->stream->setup.reference;

        reference.has_digest = true;
        reference.digest = start->stream->image->original.blob.digest;
        (void) reference_format(&reference, start->image);
}

static int start_layers(struct start *start)
{
        lamina_stream *stream = start->stream;
        const size_t n = stream->image->n_layers;
        int r;

        r = hold_present(start);
        if (r < 0 || (r > 0 && start->n_present == n))
                return r < 0 ? r : 0;

        name_image(start);
        r = check_streamable(start);
        if (r >= 0 && start->n_present < n)
                r = layer_workers_run(n - start->n_present, stream->options.jobs ?: TABLES_AT_ONCE,
                                      &stream->observer, make_layer, start);
        if (r < 0)
                return r;

        stream->top = TAKE_PTR(start->places[n - 1].handle);
        (void) stpcpy(stream->top_name, start->places[n - 1].name);
        r = arriving_settle(stream->puller.store, stream->top->id);

        /* Now, since the background gives way only to misses that come soon. */
        if (r >= 0)
                r = arriving_flatten(stream->puller.store, stream->top->id) ?: open_layers(stream);
        return r < 0 ? r : arrival_open(stream->puller.store, &stream->arrival, stream->top->id) ?: 1;
}

int stream_start(lamina_stream *stream)
{
        _cleanup_free_ struct place *places = NULL;
        const size_t n = stream->image->n_layers;
        int r;

        stream->layers = calloc(n + 1, sizeof(*stream->layers));
        if (!stream->layers)
                return error_oom();

        r = store_require_direct(stream->puller.store, "stream") ?: name_layers(stream->image, &places);
        if (r < 0)
                return r;

        r = start_layers(&(struct start){ .stream = stream, .places = places });
        for (size_t i = n; i > 0; i--)
                handle_releasep(&places[i - 1].handle);
        return r;
}

void stream_retire(lamina_store *store, const struct manifest *image)
{
        const size_t n = image->n_layers;
        _cleanup_free_ struct place *places = NULL;
        struct entry top;
        KEEP_ERROR();

        if (n > 0 && chunked_place_is_set(&image->layers[n - 1].chunked) &&
            store_require_direct(store, "stream") >= 0 && name_layers(image, &places) >= 0 &&
            entry_find(store, SPACE_NAME, store->keyspace, places[n - 1].name, &top) >= 0 &&
            entry_shows(&top) && layer_is_arriving(&top))
                arriving_retire(store, top.view.id);
}
