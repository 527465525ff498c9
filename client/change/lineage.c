/* SPDX-License-Identifier: Apache-2.0 */
#include "change/lineage.h"

#include "base/text.h"
#include "content/arriving.h"
#include "content/content.h"
#include "content/size-limit.h"
#include "core/resolve.h"

static int add_ancestor(struct lineage *lineage, const struct entry *entry)
{
        struct ancestor *ancestor = reallocarray(lineage->layers, lineage->n_layers + 1, sizeof(*ancestor));

        if (!ancestor)
                return error_oom();
        lineage->layers = ancestor;

        ancestor += lineage->n_layers++;
        *ancestor = (struct ancestor){
                .id = entry->view.id,
                .imported = entry->record.space == SPACE_CHAIN && entry->record.diff_id,
                .opaque_root = entry->record.flags & RECORD_OPAQUE_ROOT,
        };
        if (ancestor->imported)
                ancestor->diff_id = *entry->record.diff_id;

        if (lineage->n_layers == 1 && lineage->kind != LAMINA_KIND_COMMITTED)
                return 0;
        return stack_add_layer(lineage->store, ancestor->id, &lineage->committed);
}

static int load_ancestors(struct lineage *lineage, slot_id id)
{
        struct entry entry;
        size_t n_own;
        int r;

        while ((r = content_chain_next(lineage->store, &id, &entry)) > 0) {
                r = add_ancestor(lineage, &entry);
                if (r < 0)
                        return r;
        }
        if (r == -EBADMSG)
                return error_set(r, "the layer \"%s\" is damaged (run laminactl check)", entry.record.name);
        if (r < 0)
                return error_set(-EUCLEAN, "a layer below it is missing (run laminactl check)");

        lineage->trees = (const char **) calloc(lineage->n_layers + 1, sizeof(*lineage->trees));
        if (!lineage->trees)
                return error_oom();

        n_own = lineage->n_layers - lineage->committed.n;
        for (size_t i = 0; i < lineage->n_layers; i++)
                lineage->trees[i] = i < n_own ? lineage->upper.path : lineage->committed.paths[i - n_own];
        return 0;
}

int lineage_load(lamina_layer *layer, const char *verb, struct lineage *lineage)
{
        struct entry entry;
        int r;

        r = resolve_id(layer->store, layer->id, true, &entry);
        if (r < 0)
                return r;

        lineage->store = layer->store;
        lineage->id = layer->id;
        lineage->rollbacks = entry.record.rollbacks;
        lineage->kind = entry.record.kind;
        text_copy(lineage->name, sizeof(lineage->name), entry.record.name);

        r = arriving_await(layer->store, layer->id, NULL, NULL);
        if (r >= 0 && lineage->kind == LAMINA_KIND_ACTIVE)
                r = upper_open(layer->store, layer->id, &lineage->upper);
        if (r >= 0)
                r = load_ancestors(lineage, layer->id);
        return lineage_result(lineage, verb, r);
}

int lineage_load_sound(lamina_layer *layer, const char *verb, struct lineage *lineage)
{
        return lineage_load(layer, verb, lineage)
                       ?: lineage_result(lineage, verb, size_limit_check_writes(layer->store, layer->id));
}

void lineage_free(struct lineage *lineage)
{
        free(lineage->layers);
        free((void *) lineage->trees);
        stack_done(&lineage->committed);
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

        set.init = lineage->upper.init[0] ? lineage->upper.init : NULL;

        /* A view has no files of its own, and a writable layer may have none yet. */
        set.top = visible_trees(lineage, lineage->kind != LAMINA_KIND_COMMITTED && !lineage->upper.path[0],
                                n_top, &set.hides_base);
        set.base = visible_trees(lineage, n_top, lineage->n_layers, &ignored);
        return set;
}

int lineage_check(const struct lineage *lineage)
{
        struct entry now;

        if (entry_peek(lineage->store, lineage->id, &now) >= 0 && now.record.rollbacks != lineage->rollbacks)
                return error_set(-ESTALE, "it was rolled back meanwhile");
        return 0;
}

int lineage_result(const struct lineage *lineage, const char *verb, int result)
{
        result = lineage_check(lineage) ?: result;
        if (result >= 0)
                return 0;
        return verb ? error_prefix(result, "cannot %s \"%s\"", verb, lineage->name) : result;
}
