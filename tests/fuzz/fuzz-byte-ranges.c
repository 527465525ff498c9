/* SPDX-License-Identifier: Apache-2.0 */
/* The headers between the parts of an answer to several ranges. */
#include "registry/byte-ranges.h"
#include "text-source.h"

#define BLOB_SIZE 1000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        struct text_source text = TEXT_SOURCE(data, size);
        struct part_header header = { 0 };
        struct byte_range range;
        int r;

        while ((r = part_header_read(&header, &text.source, BLOB_SIZE, &range)) > 0 || r == -EAGAIN)
                if (r > 0 && (range.start >= range.end || range.end > BLOB_SIZE))
                        abort();
        return 0;
}
