/* SPDX-License-Identifier: Apache-2.0 */
/* A fuzzer's input as a source that gives it in small pieces, with pauses. */
#pragma once

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/stream.h"

struct text_source {
        struct source source;
        const uint8_t *data;
        size_t size;
        unsigned n_reads;
};

static inline ssize_t text_source_read(struct source *source, void *buffer, size_t size)
{
        struct text_source *text = (struct text_source *) source;

        if (++text->n_reads % 5 == 0)
                return -EAGAIN;

        size = MIN(MIN(size, text->size), text->n_reads * 7);
        memcpy(buffer, text->data, size);
        text->data += size;
        text->size -= size;
        return (ssize_t) size;
}

#define TEXT_SOURCE(data, size) ((struct text_source){ { text_source_read }, (data), (size), 0 })
