/* SPDX-License-Identifier: Apache-2.0 */
/* The calls of <lamina/monitor.h> that write to the segment. */
#include "remote/monitor.h"
#include "base/sized.h"
#include "core/event.h"
#include "shm/client.h"

int lamina_store_count(lamina_store *store, const struct lamina_counts *given)
{
        struct lamina_counts counts;
        NO_CANCEL();
        int r;

        r = store_check(store) ?: options_read(&counts, sizeof(counts), given, 0);
        if (r < 0)
                return r;
        if (store->remote)
                return remote_count(store, &counts);

        client_count(store->segment, COUNTER_PULLS, counts.pulls);
        client_count(store->segment, COUNTER_DOWNLOADED_BYTES, counts.downloaded_bytes);
        client_count(store->segment, COUNTER_SPARED_BYTES, counts.spared_bytes);
        client_count(store->segment, COUNTER_CACHE_HITS, counts.cache_hits);
        client_count(store->segment, COUNTER_CACHE_MISSES, counts.cache_misses);
        return 0;
}

int lamina_store_label_events(lamina_store *store)
{
        NO_CANCEL();
        int r = store_check(store);

        if (r < 0)
                return r;
        if (store->remote)
                return remote_label_events(store);

        event_want_labels(store);
        return 0;
}
