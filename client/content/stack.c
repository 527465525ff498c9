/* SPDX-License-Identifier: Apache-2.0 */
#include "content/stack.h"

#include <string.h>

#include "content/content.h"
#include "content/form.h"
#include "content/shared.h"

void stack_cut(struct stack *stack, size_t n)
{
        while (stack->n > n)
                free((char *) stack->paths[--stack->n]);
}

void stack_done(struct stack *stack)
{
        stack_cut(stack, 0);
        free(TAKE_PTR(stack->paths));
        free(TAKE_PTR(stack->shared));
}

static int add_tree(struct stack *stack, const char *path, slot_id shared)
{
        const char **paths;
        slot_id *ids;

        if (stack->n == LAMINA_DEPTH_MAX)
                return error_set(-E2BIG,
                                 "it has more than %d lower layers, which is all that overlayfs stacks",
                                 LAMINA_DEPTH_MAX);

        paths = reallocarray(stack->paths, stack->n + 1, sizeof(*paths));
        if (!paths)
                return error_oom();
        stack->paths = paths;

        ids = reallocarray(stack->shared, stack->n + 1, sizeof(*ids));
        if (!ids)
                return error_oom();
        stack->shared = ids;

        paths[stack->n] = strdup(path);
        if (!paths[stack->n])
                return error_oom();

        ids[stack->n++] = shared;
        return 0;
}

int stack_add(struct stack *stack, const char *path)
{
        return add_tree(stack, path, 0);
}

int stack_replace(struct stack *stack, size_t index, const char *path)
{
        char *copy = strdup(path);

        if (!copy)
                return error_oom();

        free((char *) stack->paths[index]);
        stack->paths[index] = copy;
        stack->shared[index] = 0;
        return 0;
}

static int add_entry(const lamina_store *store, const struct entry *layer, struct stack *stack)
{
        const slot_id id = layer->view.id;

        return form_is_shared(layer) ? add_tree(stack, SHARED_PATH(store, id, SHARED_METADATA), id)
                                     : stack_add(stack, DIRECTORY_PATH(store, id, LAYER_TREE));
}

int stack_add_layer(const lamina_store *store, slot_id id, struct stack *stack)
{
        struct entry layer;

        return entry_peek(store, id, &layer) < 0 ? error_set(-ENOENT, "the layer is gone")
                                                 : add_entry(store, &layer, stack);
}

int stack_of_committed(const lamina_store *store, slot_id id, struct stack *stack)
{
        struct entry layer;
        int r;

        while ((r = content_chain_next(store, &id, &layer)) > 0) {
                r = add_entry(store, &layer, stack);

                /* overlayfs ignores the opaque marker on a layer's root. */
                if (r < 0 || (layer.record.flags & RECORD_OPAQUE_ROOT))
                        return r;
        }

        if (r == -EBADMSG)
                return error_set(r, "the layer %s is damaged (import it again)", layer.record.name);
        return r < 0 ? error_set(-EBADMSG, "a layer below it is lost") : 0;
}

int stack_of(const lamina_store *store, const struct entry *layer, struct stack *stack)
{
        int r = 0;

        if (layer->record.flags & RECORD_HAS_INIT)
                r = stack_add(stack, DIRECTORY_PATH(store, layer->view.id, LAYER_INIT));
        return r < 0 ? r : stack_of_committed(store, stack_base(layer), stack);
}
