/* SPDX-License-Identifier: Apache-2.0 */
#include "change/export.h"

#include "base/epoch.h"
#include "change/lineage.h"
#include "change/pack.h"
#include "content/content.h"
#include "shm/wait.h"

#define REPORT_USEC 50000

/* The caller's descriptor, with a report of what it has taken. */
struct output {
        struct sink sink;
        struct fd_sink fd;
        const struct lamina_export_layer_options *options;
        const char *subject;
        uint64_t next_report_usec;
};

static int report(void *userdata)
{
        struct output *output = userdata;
        const struct lamina_export_layer_options *options = output->options;
        const struct lamina_progress progress = { .struct_size = sizeof(progress),
                                                  .step = "export",
                                                  .subject = output->subject,
                                                  .done = output->fd.written };
        const uint64_t now = clock_usec(CLOCK_MONOTONIC);

        if (!options->progress || now < output->next_report_usec)
                return 0;

        output->next_report_usec = now + REPORT_USEC;
        return options->progress(options->userdata, &progress) == 0 ? 0 : error_set(-ECANCELED, "cancelled");
}

static int output_write(struct sink *sink, const void *data, size_t size)
{
        struct output *output = (struct output *) sink;

        return report(output) ?: output->fd.sink.write(&output->fd.sink, data, size);
}

static int export_changes(const struct lineage *lineage, const struct lamina_export_layer_options *options,
                          struct sink *sink)
{
        const struct change_set set = lineage_changes(lineage, 1);
        struct pack_report omissions = { 0 };
        int64_t epoch;
        int r;

        r = epoch_choose(options->flags & LAMINA_EXPORT_LAYER_EPOCH, options->source_date_epoch, &epoch);
        if (r >= 0)
                r = changes_pack(&set, epoch, sink, &omissions);
        if (r >= 0)
                pack_report_warn(&omissions, options->warning, options->userdata);
        return r;
}

static int export(const struct lineage *lineage, const struct lamina_export_layer_options *options,
                  struct sink *sink)
{
        int r = lineage->layers[0].imported ? content_write_tar(lineage->store, lineage->layers[0].id, sink)
                                            : export_changes(lineage, options, sink);

        return lineage_result(lineage, "export", r);
}

int export_to_sink(lamina_layer *layer, struct sink *sink, const struct lamina_export_layer_options *options)
{
        _cleanup_(lineage_free) struct lineage lineage = { 0 };

        return lineage_load_sound(layer, "export", &lineage) ?: export(&lineage, options, sink);
}

int export_to_fd(lamina_layer *layer, int fd, const struct lamina_export_layer_options *options)
{
        _cleanup_(lineage_free) struct lineage lineage = { 0 };
        struct output output = { .sink.write = output_write, .options = options, .subject = lineage.name };

        fd_sink_init(&output.fd, fd, report, &output);
        return lineage_load_sound(layer, "export", &lineage) ?: export(&lineage, options, &output.sink);
}
