/* SPDX-License-Identifier: Apache-2.0 */
#include "remote/change.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/epoch.h"
#include "remote/job.h"
#include "remote/layer.h"

/* Opens the options of a method that takes a layer and writes to a descriptor. */
static void begin_output(struct request *request, const lamina_layer *layer, const char *member, int fd)
{
        request_begin_by_id(request, layer->store, member);
        request_basic(request, DBUS_TYPE_UNIX_FD, &fd);
        request_options(request);
        option_number(request, "id", layer->id);
}

/* The environment that counts is this process's, not the service's. */
static void option_epoch(struct request *request, bool given, uint64_t value)
{
        int64_t epoch = EPOCH_NONE;

        request->result = request->result ?: epoch_choose(given, value, &epoch);
        option_number_if(request, epoch != EPOCH_NONE, "source-date-epoch", (uint64_t) epoch);
}

/* Each record is the kind, a space, the mode in octal, a space, the path and a NUL. */
static int visit_changes(FILE *file, lamina_change_fn visit, void *userdata)
{
        _cleanup_free_ char *record = NULL;
        size_t size = 0;

        while (getdelim(&record, &size, '\0', file) > 1) {
                struct lamina_change change = { .struct_size = sizeof(change), .kind = (uint32_t) record[0] };
                char *end;

                change.mode = (uint32_t) strtoul(record + 1, &end, 8);
                if (*end != ' ')
                        return error_set(-EPROTO, "the service's list of changes is damaged");

                change.path = end + 1;
                if (visit(userdata, &change) != 0)
                        return error_set(-ECANCELED, "the listing of changes was cancelled");
        }
        return feof(file) ? 0 : error_errno(-errno, "cannot read the list of changes");
}

int remote_diff(lamina_layer *layer, lamina_change_fn visit, void *userdata)
{
        _cleanup_(request_done) struct request request = { 0 };
        _cleanup_close_ int fd = memfd_create("lamina-changes", MFD_CLOEXEC);
        FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
        int r;

        if (!file)
                return error_errno(-errno, "cannot make a file for the list of changes");

        begin_output(&request, layer, "DiffLayer", TAKE_FD(fd));
        r = job_run(&request, &(struct job_callbacks){ 0 }, NULL);
        if (r >= 0) {
                rewind(file);
                r = visit_changes(file, visit, userdata);
        }

        (void) fclose(file);
        return r;
}

static int send_export(lamina_layer *layer, struct relay *relay,
                       const struct lamina_export_layer_options *options)
{
        _cleanup_(request_done) struct request request = { 0 };

        begin_output(&request, layer, "ExportLayer", relay->fd);
        option_epoch(&request, options->flags & LAMINA_EXPORT_LAYER_EPOCH, options->source_date_epoch);
        return job_run(&request, JOB_CALLBACKS(options, relay), NULL);
}

int remote_export_layer(lamina_layer *layer, int fd, const struct lamina_export_layer_options *options)
{
        struct relay relay;

        return relay_to_fd(&relay, fd) ?: send_export(layer, &relay, options);
}

int remote_export_to_sink(lamina_layer *layer, struct sink *sink,
                          const struct lamina_export_layer_options *options)
{
        struct relay relay;

        return relay_to_sink(&relay, sink) ?: send_export(layer, &relay, options);
}

int remote_commit(lamina_layer *layer, const struct lamina_commit_options *options, lamina_layer **ret,
                  uint64_t *ret_image_id)
{
        _cleanup_(request_done) struct request request;

        request_begin_by_id(&request, layer->store, "CommitLayer");
        request_options(&request);
        option_number(&request, "id", layer->id);
        option_switch(&request, "hold", ret);
        option_switch(&request, "flatten", options->flags & LAMINA_COMMIT_FLATTEN);
        option_switch(&request, "dry-run", options->flags & LAMINA_COMMIT_DRY_RUN);
        option_text(&request, "tag", options->tag);
        option_text(&request, "squash-onto", options->squash_onto);
        option_text(&request, "rebase-onto", options->rebase_onto);
        option_text(&request, "comment", options->comment);
        option_labels(&request, options->labels, options->n_labels);
        option_number(&request, "image-id", options->image_id);
        option_epoch(&request, options->flags & LAMINA_COMMIT_EPOCH, options->source_date_epoch);

        return remote_make_image(layer->store, &request, JOB_CALLBACKS(options, NULL), ret, ret_image_id);
}
