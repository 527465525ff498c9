/* SPDX-License-Identifier: Apache-2.0 */
/* A layer's tar comes from a thread of its own, so that reading files overlaps with compressing them. */
#include "api/transfer.h"
#include "base/producer.h"
#include "image/stored.h"

#define COPY_SIZE (128 << 10)

struct exporter {
        lamina_layer *layer;
        struct observer *observer;
};

struct counter {
        struct sink sink;
        uint64_t size;
};

static int produce(void *userdata, struct sink *sink)
{
        const struct exporter *exporter = userdata;
        const struct lamina_export_layer_options options = {
                .struct_size = sizeof(options),
                .warning = observer_relay_warning,
                .userdata = exporter->observer,
        };

        return transfer_export(exporter->layer, sink, &options);
}

static int copy(struct source *source, struct sink *sink, struct observer *observer,
                struct lamina_progress progress)
{
        _cleanup_free_ char *buffer = malloc(COPY_SIZE);

        if (!buffer)
                return error_oom();

        for (;;) {
                int r = observer_progress(observer, progress.step, progress.subject, progress.done,
                                          progress.total);
                ssize_t n = r < 0 ? r : source->read(source, buffer, COPY_SIZE);

                if (n == -EAGAIN)
                        continue;
                if (n <= 0)
                        return (int) n;

                r = sink->write(sink, buffer, n);
                if (r < 0)
                        return r;
                progress.done += n;
        }
}

int stored_layer_write(lamina_layer *layer, struct sink *sink, struct observer *observer, const char *step,
                       const char *subject, uint64_t total)
{
        struct exporter exporter = { layer, observer };
        _cleanup_(producer_freep) struct producer *producer = NULL;
        int r;

        r = producer_start(produce, &exporter, &producer);
        if (r < 0)
                return r;
        return copy(producer_source(producer), sink, observer,
                    (struct lamina_progress){ .step = step, .subject = subject, .total = total });
}

static int count(struct sink *sink, const void *data, size_t size)
{
        (void) data;
        ((struct counter *) sink)->size += size;
        return 0;
}

int stored_layer_size(lamina_layer *layer, struct observer *observer, uint64_t *ret)
{
        struct counter counter = { .sink.write = count };
        int r;

        if (transfer_tar_size(layer, ret))
                return 0;

        /* Through the service there is only this way. For a damaged layer it says what is wrong. */
        r = stored_layer_write(layer, &counter.sink, observer, "measure", layer->chain_id, 0);
        *ret = counter.size;
        return r;
}
