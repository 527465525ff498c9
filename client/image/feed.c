/* SPDX-License-Identifier: Apache-2.0 */
#include "image/feed.h"

static int await_parent(const struct import_request *request, lamina_layer **ret)
{
        const struct lamina_progress waiting = { sizeof(waiting), "wait", DIGEST_TEXT(request->diff_id), 0,
                                                 0 };
        int r;

        while ((r = request->get_parent(request->userdata, ret)) == -EAGAIN)
                if (request->progress && request->progress(request->report_userdata, &waiting) != 0)
                        return error_set(-ECANCELED, "cancelled");
        return r;
}

/* The public call needs the parent at once, so these layers go one after another. */
static int feed_through_service(lamina_store *store, const struct import_request *request, lamina_layer **ret)
{
        struct lamina_import_options options = {
                .struct_size = sizeof(options),
                .flags = request->flags,
                .diff_id = DIGEST_TEXT(request->diff_id),
                .max_size = request->max_size,
                .progress = request->progress,
                .warning = request->warning,
                .userdata = request->report_userdata,
        };
        lamina_layer *parent = NULL;
        struct digest chain_id;
        struct source *source;
        int r;

        r = request->parent_chain_id ? await_parent(request, &parent) : 0;
        if (r >= 0)
                r = digest_chain(request->parent_chain_id, request->diff_id, &chain_id);
        if (r < 0)
                return r;
        if (lamina_get(store, DIGEST_TEXT(&chain_id), ret) >= 0)
                return 0;

        options.parent = parent ? lamina_layer_chain_id(parent) : NULL;
        r = request->open_source(request->userdata, &source);
        return r < 0 ? r : import_through_pipe(store, source, &options, ret);
}

int feed_layer(lamina_store *store, const struct import_request *request, lamina_layer **ret)
{
        return store->remote ? feed_through_service(store, request, ret) : import_layer(store, request, ret);
}
