/* SPDX-License-Identifier: Apache-2.0 */
#include "remote/checkpoint.h"

#include <string.h>

#include "remote/job.h"
#include "remote/layer.h"
#include "remote/remote.h"

int remote_checkpoint(lamina_layer *layer, const struct lamina_checkpoint_options *options,
                      lamina_layer **ret, uint64_t *ret_image_id)
{
        _cleanup_(request_done) struct request request;

        request_begin_by_id(&request, layer->store, "CheckpointLayer");
        request_options(&request);
        option_number(&request, "id", layer->id);
        option_switch(&request, "hold", ret);
        option_text(&request, "tag", options->tag);

        return remote_make_image(layer->store, &request, JOB_CALLBACKS(options, NULL), ret, ret_image_id);
}

/* Of several changes to one key the last wins, so only that one is sent. */
static void option_label_changes(struct request *request, const struct lamina_label *labels, size_t n)
{
        _cleanup_free_ struct lamina_label *last = calloc(n + 1, sizeof(*last));

        if (!last) {
                request->result = request->result ?: error_oom();
                return;
        }

        option_open(request, "delete", "as");
        request_open(request, DBUS_TYPE_ARRAY, "s");
        for (size_t i = 0; i < n; i++) {
                size_t later = i + 1;

                while (later < n && strcmp(labels[later].key, labels[i].key) != 0)
                        later++;
                if (later == n && labels[i].value)
                        last[i] = labels[i];
                else if (later == n)
                        request_text(request, "label key", labels[i].key);
        }
        request_close(request);
        option_close(request);
        option_labels(request, last, n);
}

static int adopt_all(lamina_store *store, const struct reply *results, size_t n, lamina_layer **ret)
{
        _cleanup_free_ lamina_layer **handles = (lamina_layer **) calloc(n, sizeof(lamina_layer *));
        DBusMessageIter paths;
        size_t i = 0;
        int r = 0;

        if (!handles)
                return error_oom();

        if (reply_lookup_array(results, "layers", "ao", &paths))
                for (; i < n && !reply_at_end(&paths); i++) {
                        const char *path;

                        reply_read(&paths, &path);
                        r = remote_adopt(store, reply_sender(results), path, &handles[i]) ?: r;
                }
        if (i < n)
                r = error_set(-EPROTO, "the service did not say which layers it made");

        while (i-- > 0)
                if (r >= 0)
                        ret[i] = handles[i];
                else if (handles[i]) {
                        KEEP_ERROR();
                        (void) remote_release(handles[i]);
                }
        return r;
}

int remote_fork(lamina_layer *layer, const char *const *names, size_t n_names,
                const struct lamina_fork_options *options, lamina_layer **ret, uint64_t *ret_image_id)
{
        _cleanup_(request_done) struct request request;
        _cleanup_(reply_done) struct reply results = { 0 };
        int r;

        request_begin_by_id(&request, layer->store, "ForkLayer");
        request_open(&request, DBUS_TYPE_ARRAY, "s");
        for (size_t i = 0; i < n_names; i++)
                request_text(&request, "name", names[i]);
        request_close(&request);

        request_options(&request);
        option_number(&request, "id", layer->id);
        option_switch(&request, "hold", ret);
        option_switch(&request, "volatile", options->flags & LAMINA_CREATE_VOLATILE);
        option_switch(&request, "ephemeral", options->flags & LAMINA_CREATE_EPHEMERAL);
        option_label_changes(&request, options->labels, options->n_labels);

        r = job_run(&request, JOB_CALLBACKS(options, NULL), &results);
        if (r >= 0 && ret)
                r = adopt_all(layer->store, &results, n_names, ret);
        if (r >= 0 && ret_image_id)
                reply_lookup(&results, "image", DBUS_TYPE_UINT64, ret_image_id);
        return r;
}

int remote_rollback(lamina_layer *layer, const char *ref)
{
        _cleanup_(request_done) struct request request;

        request_begin_by_id(&request, layer->store, "RollbackLayer");
        request_ref(&request, ref);
        request_options(&request);
        option_number(&request, "id", layer->id);
        return request_send(&request, "", NULL);
}
