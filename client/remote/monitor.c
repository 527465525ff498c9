/* SPDX-License-Identifier: Apache-2.0 */
#include "remote/monitor.h"

#include "remote/request.h"

/* Figures are not worth a wait for a service that has gone. */
int remote_count(lamina_store *store, const struct lamina_counts *counts)
{
        _cleanup_(request_done) struct request request;

        request_begin(&request, store->remote, "Count");
        request.void_without_service = true;
        request_options(&request);
        option_number(&request, "pulls", counts->pulls);
        option_number(&request, "downloaded-bytes", counts->downloaded_bytes);
        option_number(&request, "spared-bytes", counts->spared_bytes);
        option_number(&request, "cache-hits", counts->cache_hits);
        option_number(&request, "cache-misses", counts->cache_misses);
        return request_send(&request, "", NULL);
}

int remote_label_events(lamina_store *store)
{
        _cleanup_(request_done) struct request request;
        int r;

        request_begin(&request, store->remote, "LabelEvents");
        request_options(&request);
        option_switch(&request, "no-signal", true);
        r = request_send(&request, "", NULL);
        return r == -EOPNOTSUPP ? error_set(r, "the service is too old to put labels on events (restart it)")
                                : r;
}
