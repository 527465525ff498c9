/* SPDX-License-Identifier: Apache-2.0 */
/* The table of a zstd:chunked layer. Its files must be such that they can be asked for as ranges. */
#include "chunked/contents-private.h"
#include "text-source.h"

#define LIMIT 100000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_(chunked_contents_freep) struct chunked_contents *contents = calloc(1, sizeof(*contents));
        struct text_source text = TEXT_SOURCE(data, size);
        struct observer observer = { 0 };
        _cleanup_(json_scan_done) struct json_scan scan = { .source = &text.source, .observer = &observer };
        struct digest split_digest;
        uint64_t end = 0;

        if (!contents || chunked_parse_table(&scan, LIMIT, contents, &split_digest) < 0)
                return 0;

        for (size_t i = 0; i < contents->n_files; i++) {
                const struct chunked_file *file = &contents->files[i];

                if (file->size == 0 || file->start < end || file->end <= file->start || file->end > LIMIT)
                        abort();
                end = file->end;
        }
        if (text.size > 0)
                abort();
        return 0;
}
