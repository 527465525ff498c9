/* SPDX-License-Identifier: Apache-2.0 */
/* org.lamina.Registry1: jobs that list, export and commit a layer's changes. */
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "bus/job.h"
#include "bus/objects.h"
#include "bus/options.h"

#define CANCEL_CHECK_MSEC 100

struct diff_writer {
        struct call *call;
        int fd;
        int result;
        struct lamina_progress progress;
        size_t used;
        char buffer[PIPE_BUF]; /* as much as a pipe that polls writable takes without blocking */
};

static int diff_flush(struct diff_writer *writer)
{
        for (size_t sent = 0; sent < writer->used;) {
                ssize_t n;

                if (job_progress(writer->call, &writer->progress) != 0)
                        return -ECANCELED;
                if (poll(&(struct pollfd){ .fd = writer->fd, .events = POLLOUT }, 1, CANCEL_CHECK_MSEC) <= 0)
                        continue;

                n = write(writer->fd, writer->buffer + sent, writer->used - sent);
                if (n < 0 && errno != EAGAIN && errno != EINTR)
                        return -errno;
                sent += MAX(n, 0);
        }

        writer->progress.done += TAKE_VALUE(writer->used, 0);
        return 0;
}

static void diff_write(struct diff_writer *writer, const char *data, size_t size)
{
        for (size_t i = 0; i < size && writer->result == 0; i++) {
                writer->buffer[writer->used++] = data[i];
                if (writer->used == sizeof(writer->buffer))
                        writer->result = diff_flush(writer);
        }
}

/* Paths are any bytes, and may be millions, so they go to a descriptor and not into messages. */
static int write_change(void *userdata, const struct lamina_change *change)
{
        struct diff_writer *writer = userdata;
        char head[32];

        diff_write(writer, head, (size_t) sprintf(head, "%c %o ", (int) change->kind, change->mode));
        diff_write(writer, change->path, strlen(change->path) + 1);
        return writer->result;
}

/* Reads the arguments "sha{sv}", with an option "id" that goes to `*id`, and begins the job. */
static int begin_output(struct call *call, const struct bus_option *table, const uint64_t *id,
                        lamina_layer **ret_layer, int *ret_fd)
{
        const char *ref;
        int r;

        r = sd_bus_message_read(call->message, "s", &ref);
        if (r >= 0)
                r = call_read_stream(call, O_WRONLY, ret_fd);
        if (r >= 0)
                r = call_read_options(call, table);
        if (r >= 0)
                r = call_use_layer(call, ref, *id, ret_layer);
        return r < 0 ? r : job_begin(call);
}

static int diff_layer(struct call *call)
{
        struct diff_writer writer = { .call = call, .progress.step = "diff" };
        lamina_layer *layer;
        uint64_t id = 0;
        int r;

        r = begin_output(call, (struct bus_option[]){ OPTION_NUMBER("id", id), { 0 } }, &id, &layer,
                         &writer.fd);
        if (r < 0)
                return r;

        r = lamina_diff(layer, NULL, write_change, &writer);
        if (r < 0 && writer.result == 0)
                return call_library(call, r);
        return writer.result ?: diff_flush(&writer);
}
CALL_HANDLER(diff_layer, ACCESS_READ, .is_job = true)

static int export_layer(struct call *call)
{
        struct lamina_export_layer_options options = {
                .struct_size = sizeof(options),
                JOB_CALLBACKS(call),
        };
        uint64_t id = 0;
        const struct bus_option table[] = {
                OPTION_NUMBER("id", id),
                OPTION_FLAGGED_NUMBER("source-date-epoch", options.source_date_epoch, options.flags,
                                      LAMINA_EXPORT_LAYER_EPOCH),
                { 0 },
        };
        lamina_layer *layer;
        int fd, r;

        r = begin_output(call, table, &id, &layer, &fd);
        if (r < 0)
                return r;

        return call_library(call, lamina_export_layer(layer, fd, &options));
}
CALL_HANDLER(export_layer, ACCESS_READ, .is_job = true)

static int commit_layer(struct call *call)
{
        struct lamina_commit_options options = {
                .struct_size = sizeof(options),
                JOB_CALLBACKS(call),
        };
        uint64_t id = 0, image_id;
        int hold = false, r;
        const struct bus_option table[] = {
                OPTION_NUMBER("id", id),
                OPTION_SWITCH("hold", hold),
                OPTION_FLAG("flatten", options.flags, LAMINA_COMMIT_FLATTEN),
                OPTION_FLAG("dry-run", options.flags, LAMINA_COMMIT_DRY_RUN),
                OPTION_TEXT("tag", options.tag),
                OPTION_TEXT("squash-onto", options.squash_onto),
                OPTION_TEXT("rebase-onto", options.rebase_onto),
                OPTION_TEXT("comment", options.comment),
                OPTION_LABELS("labels", options.labels, options.n_labels),
                OPTION_NUMBER("image-id", options.image_id),
                OPTION_FLAGGED_NUMBER("source-date-epoch", options.source_date_epoch, options.flags,
                                      LAMINA_COMMIT_EPOCH),
                { 0 },
        };
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        lamina_layer *layer, *committed;
        const char *ref;

        r = call_read_ref(call, &ref, table);
        if (r >= 0)
                r = call_use_layer(call, ref, id, &layer);
        if (r >= 0)
                r = job_begin(call);
        if (r < 0)
                return r;

        /* A handle does not say which of the images on a layer the ref named. */
        if (options.image_id == 0 && !options.rebase_onto &&
            lamina_image_stat(call->store, ref, &image) >= 0 && image.layer_id == lamina_layer_id(layer))
                options.image_id = image.id;

        if (options.flags & LAMINA_COMMIT_DRY_RUN)
                return call_library(call, lamina_commit(layer, &options, NULL, NULL));

        r = lamina_commit(layer, &options, &committed, &image_id);
        if (r < 0)
                return call_library(call, r);

        r = job_return_layer(call, committed, hold);
        return r < 0 ? r : sd_bus_message_append(job_results(call->job), "{sv}", "image", "t", image_id);
}
CALL_HANDLER(commit_layer, ACCESS_MANAGE, .is_job = true)

const sd_bus_vtable change_methods_vtable[] = {
        SD_BUS_VTABLE_START(0),
        METHOD("DiffLayer", ("s", ref, "h", changes, "a{sv}", options), ("o", job), on_diff_layer),
        METHOD("ExportLayer", ("s", ref, "h", tar, "a{sv}", options), ("o", job), on_export_layer),
        METHOD("CommitLayer", ("s", ref, "a{sv}", options), ("o", job), on_commit_layer),
        SD_BUS_VTABLE_END,
};
