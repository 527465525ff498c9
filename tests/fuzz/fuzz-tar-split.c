/* SPDX-License-Identifier: Apache-2.0 */
/* A table, a NUL, and a tar-split. Their headers and files must fill the tar, each byte once. */
#include "chunked/contents-private.h"
#include "text-source.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(const struct chunked_contents *contents)
{
        struct chunked_framing framing;
        uint64_t position = 0;
        size_t n_files = 0;
        const void *piece;

        chunked_framing_init(&framing, contents);
        for (ssize_t n; (n = framing.input.next(&framing.input, &piece)) > 0;) {
                position += n;
                if (n_files < contents->n_files && contents->files[n_files].position == position)
                        position += contents->files[n_files++].size;
        }
        if (n_files != contents->n_files || position != contents->tar_size)
                abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_(chunked_contents_freep) struct chunked_contents *contents = calloc(1, sizeof(*contents));
        const size_t table_size = strnlen((const char *) data, size);
        struct text_source text = TEXT_SOURCE(data, table_size);
        struct observer observer = { 0 };
        _cleanup_(json_scan_done) struct json_scan scan = { .source = &text.source, .observer = &observer };
        struct digest split_digest;

        if (!contents || table_size == size ||
            chunked_parse_table(&scan, INT64_MAX, contents, &split_digest) < 0)
                return 0;

        text = TEXT_SOURCE(data + table_size + 1, size - table_size - 1);
        if (chunked_parse_split(&scan, contents) >= 0)
                check(contents);
        return 0;
}
