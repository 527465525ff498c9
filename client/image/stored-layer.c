/* SPDX-License-Identifier: Apache-2.0 */
/* A layer's tar comes from a thread of its own, so that reading files overlaps with compressing them. */
#include "api/transfer.h"
#include "base/producer.h"
#include "image/stored.h"

#define COPY_SIZE (128 << 10)

struct layer_input {
        struct tar_input input;
        lamina_layer *layer;
        struct observer *observer;
        struct producer *producer;
        struct lamina_progress progress;
        char buffer[COPY_SIZE];
};

struct counter {
        struct sink sink;
        uint64_t size;
};

static int produce(void *userdata, struct sink *sink)
{
        const struct layer_input *input = userdata;
        const struct lamina_export_layer_options options = {
                .struct_size = sizeof(options),
                .warning = observer_relay_warning,
                .userdata = input->observer,
        };

        return transfer_export(input->layer, sink, &options);
}

static ssize_t next_bytes(struct tar_input *tar, const void **ret)
{
        struct layer_input *input = (struct layer_input *) tar;
        struct source *source = producer_source(input->producer);
        struct lamina_progress *progress = &input->progress;
        ssize_t n;

        do
                n = observer_progress(input->observer, progress->step, progress->subject, progress->done,
                                      progress->total)
                            ?: source->read(source, input->buffer, COPY_SIZE);
        while (n == -EAGAIN);

        if (n > 0) {
                progress->done += n;
                *ret = input->buffer;
        }
        return n;
}

int stored_layer_open(lamina_layer *layer, struct observer *observer, const char *step, const char *subject,
                      uint64_t total, struct tar_input **ret)
{
        _cleanup_free_ struct layer_input *input = calloc(1, sizeof(*input));
        int r;

        if (!input)
                return error_oom();

        input->input.next = next_bytes;
        input->layer = layer;
        input->observer = observer;
        input->progress = (struct lamina_progress){ .step = step, .subject = subject, .total = total };
        r = producer_start(produce, input, &input->producer);
        if (r < 0)
                return r;

        *ret = &TAKE_PTR(input)->input;
        return 0;
}

void stored_layer_closep(struct tar_input **tar)
{
        if (*tar)
                producer_freep(&((struct layer_input *) *tar)->producer);
        free(TAKE_PTR(*tar));
}

int stored_layer_write(lamina_layer *layer, struct sink *sink, struct observer *observer, const char *step,
                       const char *subject, uint64_t total)
{
        _cleanup_(stored_layer_closep) struct tar_input *tar = NULL;
        const void *data = NULL;
        ssize_t n = 0;
        int r;

        r = stored_layer_open(layer, observer, step, subject, total, &tar);
        while (r >= 0 && (n = tar->next(tar, &data)) > 0)
                r = sink->write(sink, data, n);
        return r < 0 ? r : (int) n;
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
