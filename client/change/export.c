/* SPDX-License-Identifier: Apache-2.0 */
#include <poll.h>
#include <sys/uio.h>

#include "base/sized.h"
#include "bus/remote-change.h"
#include "change/lineage.h"
#include "change/pack.h"
#include "shm/wait.h"

#define REPORT_MSEC 50

/* The caller's descriptor. Progress is reported, and cancelling works, also while its reader stalls. */
struct output {
        struct sink sink;
        int fd;
        int write_flags; /* O_NONBLOCK would change the descriptor for all who share it */
        const struct lamina_export_layer_options *options;
        struct lamina_progress progress;
        uint64_t next_report_usec;
};

static int report(struct output *output)
{
        const struct lamina_export_layer_options *options = output->options;
        const uint64_t now = clock_usec(CLOCK_MONOTONIC);

        if (!options->progress || now < output->next_report_usec)
                return 0;

        output->next_report_usec = now + REPORT_MSEC * UINT64_C(1000);
        return options->progress(options->userdata, &output->progress) == 0
                       ? 0
                       : error_set(-ECANCELED, "cancelled");
}

static int output_write(struct sink *sink, const void *data, size_t size)
{
        struct output *output = (struct output *) sink;
        size_t done = 0;
        int r;

        while ((r = report(output)) >= 0 && done < size) {
                const ssize_t n = pwritev2(output->fd, &(struct iovec){ (char *) data + done, size - done },
                                           1, -1, output->write_flags);

                if (n >= 0) {
                        done += n;
                        output->progress.done += n;
                } else if (errno == EAGAIN || errno == EINTR) {
                        (void) poll(&(struct pollfd){ .fd = output->fd, .events = POLLOUT }, 1, REPORT_MSEC);
                } else if (errno == EOPNOTSUPP && output->write_flags != 0) {
                        output->write_flags = 0;
                } else {
                        return error_errno(-errno, "cannot write the output");
                }
        }
        return r;
}

static int export_imported(const struct lineage *lineage, struct sink *sink)
{
        _cleanup_close_ int dir_fd = directory_open_member(lineage->store, lineage->layers[0].id, NULL);

        return dir_fd < 0 ? dir_fd : reassemble(dir_fd, sink);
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

int lamina_export_layer(lamina_layer *layer, int fd, const struct lamina_export_layer_options *options)
{
        NO_CANCEL();
        _cleanup_(lineage_free) struct lineage lineage = { 0 };
        struct lamina_export_layer_options known;
        struct output output = { .sink.write = output_write, .fd = fd, .options = &known };
        struct stat st;
        int r;

        r = options_read(&known, sizeof(known), options, LAMINA_EXPORT_LAYER_EPOCH);
        if (r >= 0 && handle_is_remote(layer))
                return remote_export_layer(layer, fd, &known);
        if (r >= 0)
                r = lineage_load(layer, "export", &lineage);
        if (r < 0)
                return r;

        output.progress = (struct lamina_progress){ sizeof(output.progress), "export", lineage.name, 0, 0 };
        if (fstat(fd, &st) == 0 && (S_ISFIFO(st.st_mode) || S_ISSOCK(st.st_mode)))
                output.write_flags = RWF_NOWAIT;

        r = lineage.layers[0].imported ? export_imported(&lineage, &output.sink)
                                       : export_changes(&lineage, &known, &output.sink);
        return lineage_result(&lineage, "export", r);
}
