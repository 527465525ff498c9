/* SPDX-License-Identifier: Apache-2.0 */
#include "store/upper.h"

#include <stdio.h>

#include "overlay/stack.h"
#include "store/resolve.h"
#include "store/trust.h"
#include "volume/volume.h"

static int prepare(lamina_store *store, const struct entry *layer)
{
        _cleanup_(stack_done) struct stack stack = { 0 };
        slot_id id = layer->view.id;
        int r;

        if (entry_marks(store, id) & MARK_PREPARED)
                return 0;

        r = stack_of(store, layer, &stack) ?: entry_begin(store, id, OPERATION_MOUNT);
        if (r < 0)
                return r;

        r = directory_prepare(store, id, stack_top(&stack));
        entry_end(store, id);
        return r;
}

int upper_open(lamina_store *store, slot_id id, struct upper *upper)
{
        struct entry layer;
        int r;

        r = resolve_id(store, id, true, &layer);
        if (r < 0)
                return r;

        r = trust_verify(store, stack_base(&layer));
        if (r < 0)
                return r;

        if (!layer.record.size_limit) {
                directory_path(store, id, LAYER_TREE, upper->path);
                return prepare(store, &layer);
        }

        upper->volume_fd = volume_open(store, id);
        if (upper->volume_fd < 0)
                return upper->volume_fd;

        upper->has_volume = true;
        (void) snprintf(upper->path, sizeof(upper->path), "/proc/self/fd/%d/" LAYER_TREE, upper->volume_fd);
        return 0;
}

void upper_done(struct upper *upper)
{
        if (upper->has_volume)
                closep(&upper->volume_fd);
}
