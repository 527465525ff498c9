/* SPDX-License-Identifier: Apache-2.0 */
/* org.lamina.Registry1: jobs that move layers and images in and out, through the caller's descriptors. */
#include <fcntl.h>
#include <poll.h>

#include "bus/job.h"
#include "bus/objects.h"
#include "bus/options.h"

struct tar_input {
        struct call *call;
        int fd;
        int complete_fd; /* the caller makes it readable before it closes the pipe; or negative */
};

static bool polls(int fd, short event)
{
        struct pollfd item = { .fd = fd, .events = event };

        return poll(&item, 1, 0) > 0 && (item.revents & event);
}

/*
 * A pipe also ends when its writer is killed, well before the bus says so, and a tar that stops between two
 * entries is a valid one. An import reports progress once more between reading the end and publishing.
 */
static int import_progress(void *userdata, const struct lamina_progress *progress)
{
        const struct tar_input *input = userdata;

        return job_progress(input->call, progress) ||
               (input->complete_fd >= 0 && polls(input->fd, POLLHUP) && !polls(input->complete_fd, POLLIN));
}

static void import_warning(void *userdata, const char *message)
{
        job_warning(((const struct tar_input *) userdata)->call, message);
}

static int import_layer(struct call *call)
{
        struct tar_input input = { .call = call, .complete_fd = -EBADF };
        struct lamina_import_options options = {
                .struct_size = sizeof(options),
                .progress = import_progress,
                .warning = import_warning,
                .userdata = &input,
        };
        int hold = false, r;
        const struct bus_option table[] = {
                OPTION_SWITCH("hold", hold),
                OPTION_FLAG("no-sync", options.flags, LAMINA_IMPORT_NO_SYNC),
                OPTION_FLAG("ephemeral", options.flags, LAMINA_IMPORT_EPHEMERAL),
                OPTION_FLAG("squash-owners", options.flags, LAMINA_IMPORT_SQUASH_OWNERS),
                OPTION_FLAG("directories", options.flags, LAMINA_IMPORT_DIRECTORIES),
                OPTION_TEXT("parent", options.parent),
                OPTION_TEXT("tag", options.tag),
                OPTION_LABELS("labels", options.labels, options.n_labels),
                OPTION_TEXT("diff-id", options.diff_id),
                OPTION_NUMBER("max-size", options.max_size),
                OPTION_FD("complete", input.complete_fd),
                { 0 },
        };
        lamina_layer *layer;

        r = call_read_stream(call, O_RDONLY, &input.fd);
        if (r >= 0)
                r = call_read_options(call, table);
        if (r >= 0)
                r = job_begin(call);
        if (r < 0)
                return r;

        r = lamina_import(call->store, input.fd, &options, &layer);
        return r < 0 ? call_library(call, r) : job_return_layer(call, layer, hold);
}
CALL_HANDLER(import_layer, ACCESS_MANAGE, .is_job = true)

static void append_loaded(void *userdata, const struct lamina_loaded *loaded)
{
        struct call *call = userdata;

        if (call->list_result >= 0)
                call->list_result = reply_reserve(&call->reply_size, 3 * LAMINA_DIGEST_SIZE, &call->error);
        if (call->list_result >= 0)
                call->list_result =
                        sd_bus_message_append(job_results(call->job), "(tsos)", loaded->image_id,
                                              loaded->digest, LAYER_PATH(loaded->layer_id), loaded->chain_id);
}

static int import_images(struct call *call)
{
        struct lamina_load_options options = {
                .struct_size = sizeof(options),
                .flags = LAMINA_LOAD_AS_IMAGE,
                .loaded = append_loaded,
                JOB_CALLBACKS(call),
        };
        const struct bus_option table[] = {
                OPTION_FLAG("no-sync", options.flags, LAMINA_LOAD_NO_SYNC),
                OPTION_FLAG("squash-owners", options.flags, LAMINA_LOAD_SQUASH_OWNERS),
                OPTION_TEXT("tag", options.tag),
                OPTION_TEXT("image", options.image),
                OPTION_TEXT("platform", options.platform),
                OPTION_LABELS("labels", options.labels, options.n_labels),
                OPTION_NUMBER("max-size", options.max_size),
                { 0 },
        };
        int fd, r;

        r = call_read_stream(call, O_RDONLY, &fd);
        if (r >= 0)
                r = call_read_options(call, table);
        if (r >= 0)
                r = job_begin_list(call, "images", "a(tsos)");
        return r < 0 ? r : job_end_list(call, lamina_load(call->store, fd, &options));
}
CALL_HANDLER(import_images, ACCESS_MANAGE, .is_job = true)

static int export_images(struct call *call)
{
        struct lamina_save_options options = { .struct_size = sizeof(options), JOB_CALLBACKS(call) };
        const struct bus_option table[] = {
                OPTION_FLAG("docker", options.flags, LAMINA_SAVE_DOCKER),
                OPTION_FLAG("gzip", options.flags, LAMINA_SAVE_GZIP),
                OPTION_FLAG("zstd", options.flags, LAMINA_SAVE_ZSTD),
                { 0 },
        };
        const char *const *refs;
        size_t n_refs;
        int fd, r;

        r = option_read_texts(call, &(struct bus_option) OPTION_TEXTS("refs", refs, n_refs));
        if (r >= 0)
                r = call_read_stream(call, O_WRONLY, &fd);
        if (r >= 0)
                r = call_read_options(call, table);
        if (r >= 0)
                r = job_begin(call);
        return r < 0 ? r : call_library(call, lamina_save(call->store, refs, fd, &options));
}
CALL_HANDLER(export_images, ACCESS_READ, .is_job = true)

const sd_bus_vtable transfer_methods_vtable[] = {
        SD_BUS_VTABLE_START(0),
        METHOD("ImportLayer", ("h", tar, "a{sv}", options), ("o", job), on_import_layer),
        METHOD("ImportImages", ("h", archive, "a{sv}", options), ("o", job), on_import_images),
        METHOD("ExportImages", ("as", refs, "h", archive, "a{sv}", options), ("o", job), on_export_images),
        SD_BUS_VTABLE_END,
};
