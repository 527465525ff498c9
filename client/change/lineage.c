/* SPDX-License-Identifier: Apache-2.0 */
#include "change/lineage.h"

#include "base/text.h"
#include "store/entry.h"
#include "store/handle.h"

/* Describes the layer that has the files of `*id`, and moves `*id` on to the one below. */
static int load_ancestor(const lamina_store *store, slot_id *id, struct ancestor *ret)
{
        struct entry entry;

        for (slot_id next = *id;; next = entry.record.source) {
                int r = entry_peek(store, next, &entry);

                if (r < 0)
                        return r == -ENOENT ? error_set(-EUCLEAN,
                                                        "a layer below it is missing (run laminactl check)")
                                            : r;
                if (entry.record.flags & RECORD_DAMAGED)
                        return error_set(-EBADMSG, "the layer \"%s\" is damaged (run laminactl check)",
                                         entry.record.name);

                *ret = (struct ancestor){
                        .id = next,
                        .imported = entry.record.space == SPACE_CHAIN && entry.record.diff_id,
                        .opaque_root = entry.record.flags & RECORD_OPAQUE_ROOT,
                };
                if (entry.record.source == 0)
                        break;
        }

        *id = entry.record.parent;
        if (ret->imported)
                ret->diff_id = *entry.record.diff_id;
        directory_path(store, ret->id, LAYER_TREE, ret->tree);
        return 0;
}

static int load_ancestors(struct lineage *lineage, slot_id id)
{
        while (id != 0) {
                struct ancestor *layers =
                        reallocarray(lineage->layers, lineage->n_layers + 1, sizeof(*layers));
                int r;

                if (!layers)
                        return error_oom();

                lineage->layers = layers;
                r = load_ancestor(lineage->store, &id, &layers[lineage->n_layers++]);
                if (r < 0)
                        return r;
        }

        lineage->trees = (const char **) calloc(lineage->n_layers + 1, sizeof(*lineage->trees));
        if (!lineage->trees)
                return error_oom();

        for (size_t i = 0; i < lineage->n_layers; i++)
                lineage->trees[i] = lineage->layers[i].tree;
        if (lineage->kind == LAMINA_KIND_ACTIVE)
                lineage->trees[0] = lineage->upper.path;
        return 0;
}

int lineage_load(lamina_layer *layer, const char *verb, struct lineage *lineage)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        int r;

        r = handle_check(layer);
        if (r >= 0)
                r = store_require_direct(layer->store, verb);
        if (r >= 0)
                r = lamina_stat_id(layer->store, layer->id, &info);
        if (r < 0)
                return r;

        lineage->store = layer->store;
        lineage->image_id = info.image_id;
        lineage->kind = info.kind;
        text_copy(lineage->name, sizeof(lineage->name), info.name);

        r = info.kind == LAMINA_KIND_ACTIVE ? upper_open(layer->store, layer->id, &lineage->upper) : 0;
        if (r >= 0)
                r = load_ancestors(lineage, layer->id);
        return lineage_result(lineage, verb, r);
}

void lineage_free(struct lineage *lineage)
{
        free(lineage->layers);
        free((void *) lineage->trees);
        upper_done(&lineage->upper);
}

/* The trees from `start` up to `end`, or up to the first that hides all below it. */
static struct lower_trees visible_trees(const struct lineage *lineage, size_t start, size_t end,
                                        bool *ret_cut)
{
        size_t stop = start;

        for (*ret_cut = false; stop < end && !*ret_cut; stop++)
                *ret_cut = lineage->layers[stop].opaque_root;
        return (struct lower_trees){ lineage->store->layers_fd, lineage->trees + start, stop - start };
}

struct change_set lineage_changes(const struct lineage *lineage, size_t n_top)
{
        struct change_set set = { .user_xattr = lineage->store->rootless };
        bool ignored;

        /* A view has no files of its own. */
        set.top = visible_trees(lineage, lineage->kind == LAMINA_KIND_VIEW, n_top, &set.hides_base);
        set.base = visible_trees(lineage, n_top, lineage->n_layers, &ignored);
        return set;
}

int lineage_result(const struct lineage *lineage, const char *verb, int result)
{
        return result < 0 ? error_prefix(result, "cannot %s \"%s\"", verb, lineage->name) : 0;
}
