/* SPDX-License-Identifier: Apache-2.0 */
#include "image/twin.h"

#include "store/directory.h"
#include "store/entry.h"

static int produce(void *userdata, struct sink *sink)
{
        const lamina_layer *layer = userdata;
        _cleanup_close_ int fd = directory_open_member(layer->store, layer->id, NULL);

        return fd < 0 ? fd : reassemble(fd, sink);
}

struct source *twin_open(struct twin *twin, lamina_store *store, const struct digest *diff_id)
{
        uint64_t cursor = 0;
        struct entry entry;

        /* DiffIDs have no index. A pass over memory, with no lock, costs little beside a download. */
        while (!store->remote && !twin->layer && entry_next(store, RECORD_LAYER, &cursor, &entry))
                if (entry.record.space == SPACE_CHAIN && entry.record.diff_id &&
                    digest_equal(entry.record.diff_id, diff_id) && !(entry.record.flags & RECORD_DAMAGED))
                        (void) handle_take(store, entry.view.id, HOLD_HIDDEN, &twin->layer);

        if (!twin->layer || producer_start(produce, twin->layer, &twin->producer) < 0)
                return NULL;
        return producer_source(twin->producer);
}

void twin_close(struct twin *twin)
{
        producer_freep(&twin->producer);
        handle_releasep(&twin->layer);
}
