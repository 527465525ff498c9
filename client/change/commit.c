/* SPDX-License-Identifier: Apache-2.0 */
#include "change/commit.h"

#include <time.h>

#include "base/epoch.h"
#include "base/text.h"
#include "change/lineage.h"
#include "change/pack.h"
#include "content/arriving.h"
#include "content/content.h"
#include "core/entry.h"
#include "core/handle.h"
#include "import/produced.h"
#include "layer/base-image.h"
#include "layer/image-config.h"
#include "layer/image.h"
#include "layer/label-ref.h"
#include "layer/tag.h"
#include "records/labels.h"

struct commit {
        struct lamina_commit_options options;
        struct lineage lineage;
        int64_t epoch;
        size_t n_top;            /* how many of the lineage become the new layer */
        lamina_layer *parent;    /* of the new layer, or NULL */
        struct lineage new_base; /* of that parent, for a rebase */
        slot_id new_base_image;
        char *old_config; /* or NULL */
        size_t old_config_size;
        struct pack_report omissions;
};

static void commit_free(struct commit *commit)
{
        handle_releasep(&commit->parent);
        lineage_free(&commit->lineage);
        lineage_free(&commit->new_base);
        free(commit->old_config);
}

static int check_options(const lamina_store *store, const struct lamina_commit_options *options)
{
        if (options->squash_onto && (options->flags & LAMINA_COMMIT_FLATTEN))
                return error_set(-EINVAL, "a commit cannot both flatten and squash onto a layer");
        if (options->rebase_onto && (options->flags & LAMINA_COMMIT_FLATTEN))
                return error_set(-EINVAL, "a commit cannot both flatten and rebase");
        if (options->comment && !text_is_utf8(options->comment))
                return error_set(-EINVAL, "the comment is not UTF-8");
        return options->tag ? tag_check(store, options->tag, NULL) : 0;
}

static int find_ancestor(const struct lineage *lineage, const char *ref, size_t *ret)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        int r = lamina_stat(lineage->store, ref, &info);

        if (r < 0)
                return error_prefix(r, "cannot squash");

        for (*ret = 1; *ret < lineage->n_layers; ++*ret)
                if (lineage->layers[*ret].id == (info.source_id ?: info.id))
                        return 0;
        return error_set(-EINVAL, "cannot squash onto \"%.256s\", which is not below it", ref);
}

static int hold_new_base(struct commit *commit)
{
        lamina_store *store = commit->lineage.store;
        const char *ref = commit->options.rebase_onto;
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        struct lamina_info info = { .struct_size = sizeof(info) };
        int r;

        r = lamina_stat(store, ref, &info);
        if (r >= 0 && !info.chain_id[0])
                r = arriving_refuse_stand_in(store, info.id)
                            ?: error_set(-EINVAL, "\"%.256s\" has no ChainID (commit it first)", ref);
        if (r >= 0 && handle_take(store, info.id, HOLD_HIDDEN, &commit->parent) < 0)
                r = error_set(-ENOENT, "\"%.256s\" has just been removed", ref);
        if (r < 0)
                return error_prefix(r, "cannot rebase");

        /* Of several images on one layer, the ref may name one. */
        if (lamina_image_stat(store, ref, &image) >= 0 && image.layer_id == info.id)
                commit->new_base_image = image.id;
        return lineage_load(commit->parent, "rebase onto", &commit->new_base);
}

/* The layers that the new one will lie on, the topmost first. */
static const struct ancestor *layers_below(const struct commit *commit, size_t *ret_n)
{
        const struct lineage *lineage = commit->options.rebase_onto ? &commit->new_base : &commit->lineage;
        const size_t n_above = commit->options.rebase_onto ? 0 : commit->n_top;

        *ret_n = lineage->n_layers - n_above;
        return lineage->layers + n_above;
}

static int choose_parent(struct commit *commit)
{
        const struct lineage *lineage = &commit->lineage;
        int r = 0;

        commit->n_top = 1;
        if (commit->options.flags & LAMINA_COMMIT_FLATTEN)
                commit->n_top = lineage->n_layers;
        else if (commit->options.squash_onto)
                r = find_ancestor(lineage, commit->options.squash_onto, &commit->n_top);
        else if (lineage->layers[0].imported && !commit->options.rebase_onto)
                r = error_set(
                        -EINVAL,
                        "it is already committed (create a layer on it, or use --squash-onto or --flatten)");
        if (r >= 0 && commit->options.rebase_onto)
                return hold_new_base(commit);
        if (r < 0 || commit->n_top == lineage->n_layers)
                return r;

        if (!lineage->layers[commit->n_top].imported)
                return error_set(
                        -EINVAL,
                        "the layer below has no ChainID (use --squash-onto an imported layer, or --flatten)");

        r = handle_take(lineage->store, lineage->layers[commit->n_top].id, HOLD_HIDDEN, &commit->parent);
        return r == -ENOENT ? error_set(r, "the layer below is gone") : r;
}

static int read_old_config(struct commit *commit)
{
        const struct lineage *lineage = &commit->lineage;
        const slot_id image = commit->options.image_id ?: commit->new_base_image;
        int r;

        if (image != 0)
                return image_read_config(lineage->store, image, &commit->old_config,
                                         &commit->old_config_size);

        r = base_config_read(lineage->store,
                             commit->options.rebase_onto ? commit->parent->id : lineage->layers[0].id,
                             &commit->old_config, &commit->old_config_size);
        if (r == -ENOTUNIQ || r == -ESTALE)
                return error_prefix(r, "its config is unknown (name the image to extend with --image)");
        return r;
}

static int produce(void *userdata, struct sink *sink)
{
        struct commit *commit = userdata;
        const struct change_set set = lineage_changes(&commit->lineage, commit->n_top);

        /* Only a rebase commits one imported layer as it is. It keeps its DiffID, so no registry needs it
         * again. */
        if (commit->options.rebase_onto && commit->n_top == 1 && commit->lineage.layers[0].imported)
                return content_write_tar(commit->lineage.store, commit->lineage.layers[0].id, sink);
        return changes_pack(&set, commit->epoch, sink, &commit->omissions) ?: lineage_check(&commit->lineage);
}

/* To their owner, a workspace's checkpoints are part of its changes, and not of its base. */
static void warn_of_checkpoints_below(const struct commit *commit)
{
        const struct lamina_commit_options *options = &commit->options;
        const struct lineage *lineage = &commit->lineage;
        struct entry below;

        if (options->warning && options->rebase_onto && !options->squash_onto && lineage->n_layers > 1 &&
            lineage->layers[1].id != commit->parent->id &&
            entry_peek(lineage->store, lineage->layers[1].id, &below) >= 0 &&
            (below.record.flags & RECORD_CHECKPOINT))
                options->warning(options->userdata,
                                 "left out the changes in the checkpoints below it (to move them too, add "
                                 "--squash-onto with the old base)");
}

static int import_changes(struct commit *commit, lamina_layer **ret)
{
        const struct import_request request = { .progress = commit->options.progress,
                                                .warning = commit->options.warning,
                                                .report_userdata = commit->options.userdata };
        int r = import_produced(commit->lineage.store, commit->parent, produce, commit, request, ret);

        if (r < 0)
                return r;

        pack_report_warn(&commit->omissions, commit->options.warning, commit->options.userdata);
        warn_of_checkpoints_below(commit);
        return r;
}

static int make_config(const struct commit *commit, const lamina_layer *top, char **ret, size_t *ret_size)
{
        const struct lineage *lineage = &commit->lineage;
        size_t n_below;
        const struct ancestor *below = layers_below(commit, &n_below);
        _cleanup_free_ struct digest *diff_ids = calloc(n_below + 1, sizeof(*diff_ids));
        const struct config_change change = {
                .diff_ids = diff_ids,
                .n_layers = n_below + 1,
                .time = commit->epoch == EPOCH_NONE ? time(NULL) : commit->epoch,
                .comment = commit->options.comment,
        };
        struct entry entry;

        if (!diff_ids)
                return error_oom();
        if (entry_peek(lineage->store, top->id, &entry) < 0 || !entry.record.diff_id)
                return error_set(-EBADMSG, "the new layer's record is damaged");

        for (size_t i = 0; i < n_below; i++)
                diff_ids[i] = below[n_below - 1 - i].diff_id;
        diff_ids[n_below] = *entry.record.diff_id;
        return config_extend(commit->old_config, commit->old_config_size, &change, ret, ret_size);
}

/* A tag keeps the image, which keeps the layer. With no tag each gets a pin. */
static int make_image(const struct commit *commit, lamina_layer *top, uint64_t *ret_id)
{
        _cleanup_handle_ lamina_layer *image = NULL;
        const char *tag = commit->options.tag;
        _cleanup_free_ char *config = NULL;
        size_t size = 0;
        int r;

        r = make_config(commit, top, &config, &size);
        if (r >= 0)
                r = image_add_with(top->store, top, (struct bytes){ config, size },
                                   &(struct image_traits){ !tag, RECORD_UNPUSHED, commit->options.labels,
                                                           commit->options.n_labels, NULL },
                                   &image);
        if (r >= 0)
                r = tag ? tag_set(top->store, image->id, tag)
                        : entry_change_flags(top->store, top->id, SLOT_PINNED, 0);
        if (r >= 0 && tag)
                r = label_keep_tag(top->store, tag, commit->options.labels, commit->options.n_labels);
        if (r >= 0 && ret_id)
                *ret_id = image->id;
        return r;
}

int commit_layer(lamina_layer *layer, const struct lamina_commit_options *options, lamina_layer **ret,
                 uint64_t *ret_image_id)
{
        _cleanup_(commit_free) struct commit commit = { .options = *options };
        _cleanup_handle_ lamina_layer *committed = NULL;
        size_t n_below = 0;
        int r;

        /* A job asks before it starts, and must not wait for an image that is being streamed. */
        if ((options->flags & LAMINA_COMMIT_DRY_RUN) && arriving_settle(layer->store, layer->id) == 0)
                return check_options(layer->store, options);

        r = arriving_await(layer->store, layer->id, options->progress, options->userdata);
        if (r < 0)
                return error_prefix(r, "cannot commit");

        r = lineage_load_sound(layer, "commit", &commit.lineage);
        if (r < 0)
                return r;

        r = check_options(layer->store, &commit.options);
        if (r >= 0)
                r = epoch_choose(commit.options.flags & LAMINA_COMMIT_EPOCH, commit.options.source_date_epoch,
                                 &commit.epoch);
        if (r >= 0)
                r = choose_parent(&commit);
        if (r >= 0)
                r = read_old_config(&commit);
        if (r >= 0)
                (void) layers_below(&commit, &n_below);
        if (n_below >= LAMINA_DEPTH_MAX)
                r = error_set(
                        -E2BIG,
                        "it would be layer %d, and overlayfs stacks at most %d (use --squash-onto or --flatten)",
                        LAMINA_DEPTH_MAX + 1, LAMINA_DEPTH_MAX);
        if (r < 0 || (commit.options.flags & LAMINA_COMMIT_DRY_RUN))
                return lineage_result(&commit.lineage, "commit", r);

        r = import_changes(&commit, &committed);
        if (r >= 0)
                r = make_image(&commit, committed, ret_image_id);
        return r < 0 ? lineage_result(&commit.lineage, "commit", r) : handle_give(&committed, ret);
}
