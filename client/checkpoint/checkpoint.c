/* SPDX-License-Identifier: Apache-2.0 */
#include "checkpoint/checkpoint.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/producer.h"
#include "change/lineage.h"
#include "checkpoint/delta.h"
#include "checkpoint/merge.h"
#include "content/arriving.h"
#include "content/reset.h"
#include "core/handle.h"
#include "core/resolve.h"
#include "import/produced.h"
#include "layer/base-image.h"
#include "layer/image-config.h"
#include "layer/image.h"
#include "layer/tag.h"
#include "shm/crash.h"
#include "shm/wait.h"

/* A smaller layer stays a directory: mounting a shared one takes an image of all metadata below it. */
#define SHARED_FORM_MIN (8 << 20)

struct checkpoint {
        lamina_store *store;
        const struct lamina_checkpoint_options *options;
        struct entry layer;
        struct lineage lineage;
        char *old_config; /* or NULL */
        size_t old_config_size;

        /* What the new layer is put on: the previous checkpoint's top, or the layer's parent, or nothing. */
        lamina_layer *previous;
        struct lineage previous_lineage;
        struct stamps stamps;

        struct delta_sources sources;
        struct delta *delta;
        struct pack_report omissions;
};

static void forget_previous(struct checkpoint *checkpoint)
{
        delta_freep(&checkpoint->delta);
        stamps_done(&checkpoint->stamps);
        lineage_free(&checkpoint->previous_lineage);
        checkpoint->previous_lineage = (struct lineage){ 0 };
        handle_releasep(&checkpoint->previous);
}

static void checkpoint_done(struct checkpoint *checkpoint)
{
        forget_previous(checkpoint);
        lineage_free(&checkpoint->lineage);
        free(checkpoint->old_config);
}

static bool is_own(const struct checkpoint *checkpoint, const struct entry *image)
{
        return entry_type(image) == RECORD_IMAGE && entry_shows(image) &&
               image->record.checkpoint_of == checkpoint->layer.view.id;
}

/* The top of the newest one since the last rollback, or 0. */
static slot_id find_newest(const struct checkpoint *checkpoint)
{
        uint64_t newest_usec = 0;
        struct entry image;
        slot_id top = 0;

        for (uint64_t cursor = 0; entry_next(checkpoint->store, RECORD_IMAGE, &cursor, &image);)
                if (is_own(checkpoint, &image) &&
                    image.record.rollbacks == checkpoint->layer.record.rollbacks &&
                    image.record.created_usec >= newest_usec) {
                        newest_usec = image.record.created_usec;
                        top = image.record.parent;
                }
        return top;
}

/* Leaves `*ret` alone unless the layer has a checkpoint with this top. */
static int hold_existing(const struct checkpoint *checkpoint, const lamina_layer *top, lamina_layer **ret)
{
        struct entry image;
        int r = -ENOENT;

        for (uint32_t cursor = 0;
             r == -ENOENT && entry_next_landmark(checkpoint->store, top->id, &cursor, &image);)
                if (is_own(checkpoint, &image))
                        r = handle_take(checkpoint->store, image.view.id, HOLD_VISIBLE, ret);
        return r == -ENOENT ? 0 : r;
}

static int build_on(struct checkpoint *checkpoint, slot_id top)
{
        int r = handle_take(checkpoint->store, top, HOLD_HIDDEN, &checkpoint->previous);

        return r < 0 ? r : lineage_load(checkpoint->previous, "read", &checkpoint->previous_lineage);
}

/* Returns 0 for one that is gone, damaged or too high, which only makes the new layer larger. */
static int try_building_on(struct checkpoint *checkpoint, slot_id top)
{
        const int r = top != 0 ? build_on(checkpoint, top) : -ENOENT;

        if (r >= 0 && checkpoint->previous_lineage.n_layers < LAMINA_DEPTH_MAX)
                return 1;

        forget_previous(checkpoint);
        return r == -ENOENT || r == -EBADMSG || r == -EUCLEAN ? 0 : r;
}

static int build_on_parent(struct checkpoint *checkpoint)
{
        const struct lineage *lineage = &checkpoint->lineage;
        int r;

        forget_previous(checkpoint);
        r = lineage->n_layers > 1 ? build_on(checkpoint, lineage->layers[1].id) : 0;
        return r == -ENOENT ? error_set(r, "the layer below is gone") : r;
}

static int choose_previous(struct checkpoint *checkpoint)
{
        int r;

        stamps_load(checkpoint->store, &checkpoint->layer, &checkpoint->stamps);
        r = try_building_on(checkpoint, checkpoint->stamps.top)
                    ?: try_building_on(checkpoint, find_newest(checkpoint));
        return r == 0 ? build_on_parent(checkpoint) : MIN(r, 0);
}

static void describe_sources(struct checkpoint *checkpoint)
{
        const struct lineage *now = &checkpoint->lineage, *before = &checkpoint->previous_lineage;
        size_t n_own = before->n_layers;

        checkpoint->sources =
                (struct delta_sources){ .now = lineage_changes(now, 1), .known = &checkpoint->stamps };
        if (!checkpoint->previous)
                return;

        for (size_t i = now->n_layers;
             i > 1 && n_own > 0 && now->layers[i - 1].id == before->layers[n_own - 1].id; i--)
                n_own--;
        checkpoint->sources.before = lineage_changes(before, 0).base;
        checkpoint->sources.own = lineage_changes(before, n_own).top;
}

static int search(void *userdata, struct sink *pulse)
{
        struct checkpoint *checkpoint = userdata;

        return delta_find(&checkpoint->sources, pulse, &checkpoint->delta);
}

static int find_changes(struct checkpoint *checkpoint)
{
        const struct lamina_progress progress = { .struct_size = sizeof(progress),
                                                  .step = "compare",
                                                  .subject = checkpoint->lineage.name };
        const struct lamina_checkpoint_options *options = checkpoint->options;
        _cleanup_(producer_freep) struct producer *producer = NULL;
        struct source *source;
        char nothing;
        int r;

        describe_sources(checkpoint);
        r = producer_start(search, checkpoint, &producer);
        if (r < 0)
                return r;

        source = producer_source(producer);
        while ((r = (int) source->read(source, &nothing, 1)) == -EAGAIN)
                if (options->progress && options->progress(options->userdata, &progress) != 0)
                        return error_set(-ECANCELED, "cancelled");
        return r;
}

static int produce(void *userdata, struct sink *sink)
{
        struct checkpoint *checkpoint = userdata;

        return delta_pack(checkpoint->delta, sink, &checkpoint->omissions);
}

static int add_layer(struct checkpoint *checkpoint, lamina_layer **ret)
{
        const struct lamina_checkpoint_options *options = checkpoint->options;
        const bool is_small = delta_size(checkpoint->delta) < SHARED_FORM_MIN;
        char name[64];
        int r = 0;

        /* Deleting what no tree has gives it a ChainID of its own, which then stands for one image. */
        (void) snprintf(name, sizeof(name), "lamina-checkpoint-%" PRIu64, checkpoint->layer.view.id);
        if (delta_is_empty(checkpoint->delta))
                r = delta_add_deletion(checkpoint->delta, name);
        if (r >= 0)
                r = import_produced(
                        checkpoint->store, checkpoint->previous, produce, checkpoint,
                        (struct import_request){ .flags = is_small ? LAMINA_IMPORT_DIRECTORIES : 0,
                                                 .record_flags = RECORD_CHECKPOINT,
                                                 .progress = options->progress,
                                                 .warning = options->warning,
                                                 .report_userdata = options->userdata },
                        ret);
        if (r < 0)
                return r;
        CRASH_POINT("checkpoint-imported");

        pack_report_warn(&checkpoint->omissions, options->warning, options->userdata);
        return merge_if_high(ret, options);
}

static int make_config(const struct checkpoint *checkpoint, const lamina_layer *top, char **ret,
                       size_t *ret_size)
{
        _cleanup_free_ struct digest *diff_ids = calloc(LAMINA_DEPTH_MAX, sizeof(*diff_ids));
        struct config_change change = { 0 };
        struct entry layer;
        char comment[64];

        if (!diff_ids)
                return error_oom();

        for (slot_id id = top->id; id != 0; id = layer.record.parent) {
                if (change.n_layers == LAMINA_DEPTH_MAX || entry_peek(checkpoint->store, id, &layer) < 0 ||
                    !layer.record.diff_id)
                        return error_set(-EBADMSG, "a layer below it is damaged");
                diff_ids[LAMINA_DEPTH_MAX - ++change.n_layers] = *layer.record.diff_id;

                /* Not the clock's, so that two who take the same checkpoint at once make one image. */
                if (id == top->id)
                        change.time = (int64_t) (layer.record.created_usec / USEC_PER_SEC);
        }

        /* So no two layers' checkpoints are one image. */
        (void) snprintf(comment, sizeof(comment), "checkpoint of layer %" PRIu64, checkpoint->layer.view.id);
        change.comment = comment;
        change.diff_ids = diff_ids + LAMINA_DEPTH_MAX - change.n_layers;
        return config_extend(checkpoint->old_config, checkpoint->old_config_size, &change, ret, ret_size);
}

static int add_image(const struct checkpoint *checkpoint, lamina_layer *top, lamina_layer **ret)
{
        const struct image_traits traits = { .pin = !checkpoint->options->tag,
                                             .origin = RECORD_UNPUSHED,
                                             .checkpoint_of = &checkpoint->layer };
        _cleanup_free_ char *config = NULL;
        size_t size = 0;

        return make_config(checkpoint, top, &config, &size)
                       ?: image_add_with(checkpoint->store, top, (struct bytes){ config, size }, &traits,
                                         ret);
}

static int begin(struct checkpoint *checkpoint, lamina_layer *layer)
{
        const struct lineage *lineage = &checkpoint->lineage;
        lamina_store *store = checkpoint->store;
        int r;

        r = reset_finish(store, layer->id) ?: resolve_id(store, layer->id, true, &checkpoint->layer);
        if (r >= 0 && checkpoint->layer.record.kind != LAMINA_KIND_ACTIVE)
                return error_set(-EINVAL, "it is not a writable layer");
        if (r >= 0 && checkpoint->options->tag)
                r = tag_check(store, checkpoint->options->tag, NULL);
        if (r >= 0)
                r = arriving_await(store, layer->id, checkpoint->options->progress,
                                   checkpoint->options->userdata);
        if (r >= 0)
                r = lineage_load_sound(layer, NULL, &checkpoint->lineage);
        if (r < 0)
                return r;

        if (lineage->rollbacks != checkpoint->layer.record.rollbacks || lineage->kind != LAMINA_KIND_ACTIVE)
                return error_set(-ESTALE, "it was rolled back meanwhile");
        if (!lineage->upper.path[0])
                return error_set(-EROFS, "the store is read-only");
        if (lineage->n_layers > 1 && !lineage->layers[1].imported)
                return error_set(-EINVAL, "the layer below has no ChainID (use commit --flatten)");

        r = base_config_read(store, layer->id, &checkpoint->old_config, &checkpoint->old_config_size);
        if (r == -ENOTUNIQ || r == -ESTALE)
                return error_prefix(r, "its config is unknown (use commit --image)");
        return r;
}

static int make_image(struct checkpoint *checkpoint, lamina_layer **top, lamina_layer **image)
{
        int r;

        r = choose_previous(checkpoint) ?: find_changes(checkpoint);
        if (r == -ESTALE)
                r = build_on_parent(checkpoint) ?: find_changes(checkpoint);
        if (r >= 0 && checkpoint->previous && delta_is_empty(checkpoint->delta))
                r = hold_existing(checkpoint, checkpoint->previous, image);
        if (r == 0)
                r = *image ? handle_take(checkpoint->store, checkpoint->previous->id, HOLD_HIDDEN, top)
                           : add_layer(checkpoint, top);

        /* A rollback explains any failure, and spoils any success. */
        r = lineage_check(&checkpoint->lineage) ?: r;
        if (r == 0 && !*image)
                r = hold_existing(checkpoint, *top, image);
        if (r == 0 && !*image)
                r = add_image(checkpoint, *top, image);
        if (r != 0)
                return r;

        return checkpoint->options->tag ? tag_set(checkpoint->store, (*image)->id, checkpoint->options->tag)
                                        : entry_change_flags(checkpoint->store, (*image)->id, SLOT_PINNED, 0);
}

int checkpoint_take(lamina_layer *layer, const struct lamina_checkpoint_options *options,
                    lamina_layer **ret_top, lamina_layer **ret_image)
{
        _cleanup_(checkpoint_done) struct checkpoint checkpoint = { .store = layer->store,
                                                                    .options = options };
        _cleanup_handle_ lamina_layer *top = NULL, *image = NULL;
        _cleanup_free_ struct stamp *stamps = NULL;
        size_t n_stamps;
        int r;

        r = begin(&checkpoint, layer) ?: make_image(&checkpoint, &top, &image);
        if (r != 0)
                return r;
        CRASH_POINT("checkpoint-published");

        if (delta_stamps(checkpoint.delta, &stamps, &n_stamps) >= 0)
                stamps_save(layer->store, &checkpoint.layer, top->id, stamps, n_stamps);

        handle_give(&top, ret_top);
        return handle_give(&image, ret_image);
}

int checkpoint_layer(lamina_layer *layer, const struct lamina_checkpoint_options *options, lamina_layer **ret,
                     uint64_t *ret_image_id)
{
        _cleanup_handle_ lamina_layer *image = NULL;
        int r = checkpoint_take(layer, options, ret, &image);

        if (r == 0 && ret_image_id)
                *ret_image_id = image->id;
        return r;
}
