/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The trees that make up a layer: directories, and the metadata images of shared layers. unpack/lowers.h
 * looks into them, and mountable.h makes them fit for overlayfs. The caller keeps the layer alive, and with
 * it all below.
 */
#pragma once

#include "core/entry.h"

/* Paths from the store's `layers_fd`, the topmost first. Starts zeroed. */
struct stack {
        const char **paths;
        slot_id *shared; /* for each, the layer whose metadata image it is, or 0 */
        size_t n;
};

void stack_done(struct stack *stack);
int stack_add(struct stack *stack, const char *path);

/* Puts a directory in the place of one tree. */
int stack_replace(struct stack *stack, size_t index, const char *path);

/* Drops all but the first `n` trees. */
void stack_cut(struct stack *stack, size_t n);

/* Adds one layer's own files. */
int stack_add_layer(const lamina_store *store, slot_id id, struct stack *stack);

/* Adds a committed layer, or with 0 nothing, and what shows below it. -EBADMSG if any of that is damaged. */
int stack_of_committed(const lamina_store *store, slot_id id, struct stack *stack);

/* Adds the read-only trees of any layer: all of a committed one or a view, all but the upper of an active
 * one. */
int stack_of(const lamina_store *store, const struct entry *layer, struct stack *stack);

static inline const char *stack_top(const struct stack *stack)
{
        return stack->n > 0 ? stack->paths[0] : NULL;
}

/* The topmost committed layer in a layer's stack, or 0. */
static inline slot_id stack_base(const struct entry *layer)
{
        return layer->record.kind == LAMINA_KIND_COMMITTED ? layer->view.id : layer->record.parent;
}
