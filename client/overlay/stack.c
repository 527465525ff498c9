/* SPDX-License-Identifier: Apache-2.0 */
#include "overlay/stack.h"

#include <string.h>

#include "store/directory.h"

void stack_done(struct stack *stack)
{
        while (stack->n > 0)
                free((char *) stack->paths[--stack->n]);
        free(TAKE_PTR(stack->paths));
}

int stack_add(struct stack *stack, const char *path)
{
        const char **paths;

        if (stack->n == LAMINA_DEPTH_MAX)
                return error_set(-E2BIG,
                                 "it has more than %d lower layers, which is all that overlayfs stacks",
                                 LAMINA_DEPTH_MAX);

        paths = reallocarray(stack->paths, stack->n + 1, sizeof(*paths));
        if (!paths)
                return error_oom();
        stack->paths = paths;

        paths[stack->n] = strdup(path);
        if (!paths[stack->n])
                return error_oom();

        stack->n++;
        return 0;
}

int stack_of_committed(const lamina_store *store, slot_id id, struct stack *stack)
{
        while (id != 0) {
                struct entry layer;
                int r;

                if (entry_peek(store, id, &layer) < 0)
                        return error_set(-EBADMSG, "a layer below it is lost");
                if (layer.record.flags & RECORD_DAMAGED)
                        return error_set(-EBADMSG, "the layer %s is damaged (import it again)",
                                         layer.record.name);

                if (layer.record.source) {
                        id = layer.record.source;
                        continue;
                }

                r = stack_add(stack, DIRECTORY_PATH(store, id, LAYER_TREE));
                if (r < 0)
                        return r;

                /* overlayfs ignores the opaque marker on a layer's root. */
                id = layer.record.flags & RECORD_OPAQUE_ROOT ? 0 : layer.record.parent;
        }
        return 0;
}

int stack_of(const lamina_store *store, const struct entry *layer, struct stack *stack)
{
        int r = 0;

        if (layer->record.flags & RECORD_HAS_INIT)
                r = stack_add(stack, DIRECTORY_PATH(store, layer->view.id, LAYER_INIT));
        return r < 0 ? r : stack_of_committed(store, stack_base(layer), stack);
}
