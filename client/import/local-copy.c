/* SPDX-License-Identifier: Apache-2.0 */
#include "import/local-copy.h"

#include "content/content.h"
#include "core/entry.h"

static int produce(void *userdata, struct sink *sink)
{
        const lamina_layer *layer = userdata;

        return content_write_tar(layer->store, layer->id, sink);
}

struct source *local_copy_open(struct local_copy *copy, lamina_store *store, const struct digest *diff_id)
{
        uint64_t cursor = 0;
        struct entry entry;

        /* DiffIDs have no index. A pass over memory, with no lock, costs little beside a download. */
        while (!copy->layer && entry_next(store, RECORD_LAYER, &cursor, &entry))
                if (entry.record.space == SPACE_CHAIN && entry.record.diff_id &&
                    digest_equal(entry.record.diff_id, diff_id) && !(entry.record.flags & RECORD_DAMAGED))
                        (void) handle_take(store, entry.view.id, HOLD_HIDDEN, &copy->layer);

        if (!copy->layer || producer_start(produce, copy->layer, &copy->producer) < 0)
                return NULL;
        return producer_source(copy->producer);
}

void local_copy_close(struct local_copy *copy)
{
        producer_freep(&copy->producer);
        handle_releasep(&copy->layer);
}
