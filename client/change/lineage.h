/* SPDX-License-Identifier: Apache-2.0 */
/* The layers whose files make up one layer's tree. A handle on that layer keeps them all, unless it is rolled
 * back. */
#pragma once

#include "change/compare.h"
#include "content/stack.h"
#include "content/upper.h"

/* An alias stands for its source, whose parent comes next. The init layer has no place here. */
struct ancestor {
        slot_id id;
        bool imported; /* so it has a DiffID, and so have all below it */
        bool opaque_root;
        struct digest diff_id;
};

struct lineage {
        lamina_store *store;
        struct ancestor *layers; /* the layer itself first */
        size_t n_layers;
        const char **trees;     /* one for each of those */
        struct stack committed; /* the trees of the committed ones */
        struct upper upper;     /* of an active layer */
        slot_id id;
        uint64_t rollbacks;
        uint32_t kind;
        char name[LAMINA_NAME_MAX + 1];
};

/* `lineage` starts as zeros, and can be freed whatever the result. `verb` is for messages, and may be NULL.
 */
int lineage_load(lamina_layer *layer, const char *verb, struct lineage *lineage);

/* The same, for those who pass its files on. Refuses a layer that has lost writes. */
int lineage_load_sound(lamina_layer *layer, const char *verb, struct lineage *lineage);
void lineage_free(struct lineage *lineage);

/* What the first `n_top` layers change. Valid as long as the lineage. */
struct change_set lineage_changes(const struct lineage *lineage, size_t n_top);

/* -ESTALE if a rollback has taken its trees away since it was loaded, so that what was read of them is void.
 */
int lineage_check(const struct lineage *lineage);

/* Makes that check, puts "cannot VERB NAME" before the message of a failure, and passes on any result. */
int lineage_result(const struct lineage *lineage, const char *verb, int result);
