/* SPDX-License-Identifier: Apache-2.0 */
#include "checkpoint/merge.h"

#include <sys/param.h>

#include "change/lineage.h"
#include "change/pack.h"
#include "core/handle.h"
#include "import/produced.h"

/* Each makes a mount, and a lookup that misses, a little slower. Docker takes about 125 layers in all. */
#define LEVELS_MAX 32

struct merge {
        struct lineage lineage;
        size_t n_top;
};

/*
 * How many layers to merge; less than 2 for none. Afterwards each of the checkpoints' layers is larger than
 * all above it together. So a large one is written again only when as much has changed since.
 */
static size_t choose(const lamina_store *store, slot_id top)
{
        size_t levels = 0, n_top = 0, below, allowed;
        struct entry layer;
        uint64_t above = 0;

        if (entry_peek(store, top, &layer) < 0)
                return 0;

        below = layer.record.depth;
        for (slot_id id = top; entry_peek(store, id, &layer) >= 0 && (layer.record.flags & RECORD_CHECKPOINT);
             id = layer.record.parent) {
                const uint64_t size =
                        tree_disk_bytes(&(struct tree_usage){ layer.record.size, layer.record.inodes });

                levels++;
                below--;
                if (size <= above)
                        n_top = levels;
                above += size;
        }

        /* With room for an init layer, or for the next checkpoint's. */
        allowed = below + 2 < LAMINA_DEPTH_MAX ? MIN(LAMINA_DEPTH_MAX - 1 - below, LEVELS_MAX) : 1;
        return levels <= allowed ? 0 : MAX(n_top, levels - allowed + 1);
}

static int produce(void *userdata, struct sink *sink)
{
        const struct merge *merge = userdata;
        const struct change_set set = lineage_changes(&merge->lineage, merge->n_top);

        /* These files have been through a tar, so nothing of them is left out. */
        return changes_pack(&set, EPOCH_NONE, sink, &(struct pack_report){ 0 });
}

int merge_if_high(lamina_layer **top, const struct lamina_checkpoint_options *options)
{
        _cleanup_handle_ lamina_layer *parent = NULL;
        lamina_store *store = (*top)->store;
        struct merge merge = { .n_top = choose(store, (*top)->id) };
        lamina_layer *merged;
        int r;

        if (merge.n_top < 2)
                return 0;

        r = lineage_load(*top, "merge", &merge.lineage);
        if (r >= 0 && merge.n_top < merge.lineage.n_layers)
                r = handle_take(store, merge.lineage.layers[merge.n_top].id, HOLD_HIDDEN, &parent);
        if (r >= 0)
                r = import_produced(store, parent, produce, &merge,
                                    (struct import_request){ .record_flags = RECORD_CHECKPOINT,
                                                             .progress = options->progress,
                                                             .report_userdata = options->userdata },
                                    &merged);
        lineage_free(&merge.lineage);
        if (r < 0)
                return r;

        handle_release(*top);
        *top = merged;
        return 0;
}
