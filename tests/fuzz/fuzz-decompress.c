/* SPDX-License-Identifier: Apache-2.0 */
/* Telling compression formats apart, and the framing between and around their decoders. */
#include <string.h>
#include <sys/param.h>

#include "common/cleanup.h"
#include "tar/decompress.h"

#define OUTPUT_MAX (4 << 20)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct pieces {
        struct source source;
        const uint8_t *data;
        size_t size;
};

static ssize_t read_piece(struct source *source, void *buffer, size_t size)
{
        struct pieces *pieces = (struct pieces *) source;

        size = MIN(MIN(size, pieces->size), 61);
        memcpy(buffer, pieces->data, size);
        pieces->data += size;
        pieces->size -= size;
        return (ssize_t) size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_(decompressor_freep) struct decompressor *decompressor = NULL;
        struct pieces pieces = { { read_piece }, data, size };
        struct source *source;
        char buffer[4096];

        if (decompressor_new(&pieces.source, &decompressor) < 0)
                return 0;

        source = decompressor_source(decompressor);
        for (size_t total = 0; total < OUTPUT_MAX;) {
                const ssize_t n = source->read(source, buffer, sizeof(buffer));

                if (n == 0 && decompressor_consumed(decompressor) != size)
                        abort();
                if (n <= 0 && n != -EAGAIN)
                        break;
                total += MAX(n, 0);
        }
        return 0;
}
