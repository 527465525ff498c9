/* SPDX-License-Identifier: Apache-2.0 */
#include "content/mountable.h"

#include "content/arriving.h"
#include "content/form.h"
#include "content/image-mount.h"
#include "content/probe.h"
#include "content/rewrite.h"
#include "content/unflushed.h"
#include "core/directory.h"
#include "kernel/erofs-mount.h"

/* Gives the index from which on the trees are mounted as one image. */
static int find_split(const lamina_store *store, const struct stack *stack, enum mountable_use use,
                      size_t *ret)
{
        size_t split = stack->n;
        int r;

        while (use != MOUNTABLE_DIRECTORIES && split > 0 && stack->shared[split - 1] != 0)
                split--;

        r = split < stack->n ? probe_store(store) : 0;
        *ret = r > 0 ? split : stack->n;
        return r;
}

/* Only a layer's owner deletes its tree, and only after it has looked for users such as the caller. */
static int unpack(lamina_store *store, slot_id id)
{
        struct entry layer;
        int r;

        r = entry_peek(store, id, &layer);
        if (r >= 0 && layer_is_arriving(&layer))
                return error_set(-ENODATA,
                                 "its image is being streamed, and has no directories until it is whole");
        if (r < 0 || (layer.view.owner == 0 && form_exists(store, id, false)))
                return r;

        r = entry_begin(store, id, OPERATION_IMPORT);
        if (r < 0)
                return r;

        r = form_exists(store, id, false)
                    ? 0
                    : rewrite_layer(store, id, &(struct rewrite){ .source = id, .from_shared = true });
        entry_end(store, id);
        return r < 0 ? error_prefix(r, "cannot unpack the layer %s", layer.record.name) : 0;
}

int mountable_prepare(lamina_store *store, const struct entry *layer, enum mountable_use use)
{
        _cleanup_(stack_done) struct stack stack = { 0 };
        size_t split = 0;
        int r;

        r = arriving_settle(store, layer->view.id);
        if (r >= 0)
                r = unflushed_verify(store, stack_base(layer));
        if (r < 0)
                return r;

        r = stack_of_committed(store, stack_base(layer), &stack) ?: find_split(store, &stack, use, &split);
        for (size_t i = 0; r >= 0 && i < split; i++)
                if (stack.shared[i] != 0)
                        r = unpack(store, stack.shared[i]);
        return r < 0 ? r : 0;
}

int mountable_resolve(lamina_store *store, slot_id owned, struct stack *stack, enum mountable_use use,
                      int *ret_fd)
{
        _cleanup_close_ int fd = -EBADF;
        size_t split;
        int r;

        r = find_split(store, stack, use, &split);
        for (size_t i = 0; r >= 0 && i < split; i++)
                if (stack->shared[i] != 0)
                        r = stack_replace(stack, i, DIRECTORY_PATH(store, stack->shared[i], LAYER_TREE));
        if (r < 0 || split == stack->n)
                return r < 0 ? r : 0;

        fd = image_mount_open(
                store, owned, stack->shared[split],
                &(struct lower_trees){ store->layers_fd, stack->paths + split, stack->n - split },
                use == MOUNTABLE_MAPPED);
        if (fd < 0)
                return fd;

        stack_cut(stack, split);
        r = stack_add(stack, EROFS_MOUNT_PATH(fd));
        if (r < 0)
                return r;

        *ret_fd = TAKE_FD(fd);
        return 1;
}
