/* SPDX-License-Identifier: Apache-2.0 */
/* The tar reader: whatever it accepts, it hands out byte for byte, in order, as content or as framing. */
#include <string.h>
#include <sys/param.h>

#include "common/cleanup.h"
#include "tar/path.h"
#include "tar/reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct pieces {
        struct tar_input input;
        const uint8_t *data;
        size_t size;
};

struct comparison {
        struct sink sink;
        const uint8_t *data;
        size_t size;
};

/* A size that is no divisor of a block, so that headers straddle pieces. */
static ssize_t next_piece(struct tar_input *input, const void **ret)
{
        struct pieces *pieces = (struct pieces *) input;
        const size_t size = MIN(pieces->size, 700);

        *ret = pieces->data;
        pieces->data += size;
        pieces->size -= size;
        return (ssize_t) size;
}

static int compare(struct sink *sink, const void *data, size_t size)
{
        struct comparison *rest = (struct comparison *) sink;

        if (size > rest->size || memcmp(data, rest->data, size) != 0)
                abort();
        rest->data += size;
        rest->size -= size;
        return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_(tar_reader_freep) struct tar_reader *reader = NULL;
        struct pieces pieces = { { next_piece }, data, size };
        struct comparison rest = { { compare }, data, size };
        const struct tar_entry *entry;
        int r;

        if (tar_reader_new(&pieces.input, &rest.sink, &reader) < 0)
                return 0;

        while ((r = tar_next(reader, &entry)) > 0) {
                char path[PATH_MAX];
                const void *content;
                uint64_t offset;
                ssize_t n;

                if (path_clean(entry->path, path) == 0 &&
                    (path[0] == '/' || strncmp(path, "../", 3) == 0 || strstr(path, "/../")))
                        abort();

                while ((n = tar_read(reader, &content, &offset)) > 0) {
                        if (offset + n > entry->size)
                                abort();
                        compare(&rest.sink, content, n);
                }
                if (n < 0)
                        return 0;
        }

        if (r == 0 && rest.size > 0)
                abort();
        return 0;
}
