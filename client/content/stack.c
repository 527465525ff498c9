/* SPDX-License-Identifier: Apache-2.0 */
#include "content/stack.h"

#include <string.h>

#include "content/content.h"
#include "core/directory.h"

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

int stack_add_layer(const lamina_store *store, slot_id id, struct stack *stack)
{
        return stack_add(stack, DIRECTORY_PATH(store, id, LAYER_TREE));
}

int stack_of_committed(const lamina_store *store, slot_id id, struct stack *stack)
{
        struct entry layer;
        int r;

        while ((r = content_chain_next(store, &id, &layer)) > 0) {
                r = stack_add_layer(store, layer.view.id, stack);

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
