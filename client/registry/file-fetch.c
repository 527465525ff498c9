/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/file-fetch.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "chunked/frames.h"

struct file_fetch {
        const struct chunked_file *files;
        struct blob_reader *ranges;
        struct frame_reader *frames;
        bool begun;
        size_t next, n_indexes;
        size_t indexes[];
};

int file_fetch_contents(struct ranged_blob *blob, const struct chunked_place *place,
                        struct observer *observer, struct chunked_contents **ret)
{
        const struct byte_range ranges[] = {
                { place->table.offset, place->table.offset + place->table.compressed },
                { place->split.offset, place->split.offset + place->split.compressed },
        };
        _cleanup_(blob_reader_freep) struct blob_reader *reader = NULL;
        const int r = ranged_blob_open(blob, ranges, ELEMENTSOF(ranges), &reader);

        return r < 0 ? r : chunked_contents_read(place, &reader->source, observer, ret);
}

int file_fetch_new(struct ranged_blob *blob, const struct chunked_file *files, const size_t *indexes,
                   size_t n_indexes, struct file_fetch **ret)
{
        _cleanup_(file_fetch_freep) struct file_fetch *fetch =
                calloc(1, sizeof(*fetch) + n_indexes * sizeof(*indexes));
        _cleanup_free_ struct byte_range *ranges = calloc(n_indexes + 1, sizeof(*ranges));
        int r;

        if (!fetch || !ranges)
                return error_oom();

        fetch->files = files;
        fetch->n_indexes = n_indexes;
        for (size_t i = 0; i < n_indexes; i++) {
                const struct chunked_file *file = &files[indexes[i]];

                fetch->indexes[i] = indexes[i];
                ranges[i] = (struct byte_range){ file->start, file->end };
        }

        r = ranged_blob_open(blob, ranges, n_indexes, &fetch->ranges);
        if (r >= 0)
                r = frame_reader_new(&fetch->ranges->source, &fetch->frames);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(fetch);
        return 0;
}

void file_fetch_freep(struct file_fetch **fetch)
{
        if (!*fetch)
                return;

        frame_reader_freep(&(*fetch)->frames);
        blob_reader_freep(&(*fetch)->ranges);
        free(TAKE_PTR(*fetch));
}

ssize_t file_fetch_read(struct file_fetch *fetch, void *buffer, size_t size)
{
        struct source *source = frame_reader_source(fetch->frames);
        const struct chunked_file *file;
        ssize_t n;

        if (fetch->next == fetch->n_indexes)
                return error_set(-ERANGE, "no file is left to fetch");

        file = &fetch->files[fetch->indexes[fetch->next]];
        if (!fetch->begun) {
                n = frame_reader_begin(fetch->frames, &(struct frame_run){ file->end - file->start,
                                                                           file->size, file->digest, false });
                if (n < 0)
                        return n;
                fetch->begun = true;
        }

        n = source->read(source, buffer, size);
        if (n == 0) {
                fetch->next++;
                fetch->begun = false;
        }
        return n == -EBADMSG ? error_prefix(-EBADMSG, "the file at byte %" PRIu64 " of the blob", file->start)
                             : n;
}
