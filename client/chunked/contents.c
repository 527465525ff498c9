/* SPDX-License-Identifier: Apache-2.0 */
#include <sys/param.h>

#include "base/error.h"
#include "chunked/contents-private.h"
#include "chunked/frames.h"

static int check_size(const struct chunked_part *part, const char *name, uint64_t limit)
{
        if (MAX(part->compressed, part->size) <= limit)
                return 0;
        return error_set(-EFBIG, "its %s is larger than the limit of %u MiB", name, (unsigned) (limit >> 20));
}

static int begin(struct frame_reader *frames, const struct chunked_part *part, const struct digest *digest)
{
        return frame_reader_begin(frames, &(struct frame_run){ part->compressed, part->size, *digest, true });
}

int chunked_contents_read(const struct chunked_place *place, struct source *source, struct observer *observer,
                          struct chunked_contents **ret)
{
        _cleanup_(chunked_contents_freep) struct chunked_contents *contents = calloc(1, sizeof(*contents));
        _cleanup_(frame_reader_freep) struct frame_reader *frames = NULL;
        _cleanup_(json_scan_done) struct json_scan scan = { .observer = observer };
        struct digest split_digest;
        int r;

        if (!contents)
                return error_oom();

        r = check_size(&place->table, "table", CHUNKED_TABLE_MAX);
        if (r >= 0)
                r = check_size(&place->split, "tar-split", CHUNKED_SPLIT_MAX);
        if (r >= 0)
                r = frame_reader_new(source, &frames);
        if (r < 0)
                return r;
        scan.source = frame_reader_source(frames);

        r = begin(frames, &place->table, &place->table_digest);
        if (r >= 0)
                r = chunked_parse_table(&scan, place->table.offset, contents, &split_digest);
        if (r < 0)
                return r == -ECANCELED ? r : error_prefix(r, "its table");

        r = begin(frames, &place->split, &split_digest);
        if (r >= 0)
                r = chunked_parse_split(&scan, contents);
        if (r < 0)
                return r == -ECANCELED ? r : error_prefix(r, "its tar-split");

        *ret = TAKE_PTR(contents);
        return 0;
}

void chunked_contents_freep(struct chunked_contents **contents)
{
        if (!*contents)
                return;

        free((*contents)->files);
        buffer_free(&(*contents)->framing);
        free(TAKE_PTR(*contents));
}
