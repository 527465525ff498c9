/* SPDX-License-Identifier: Apache-2.0 */
#include "image/input.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/io.h"
#include "image/detect.h"
#include "tar/path.h"
#include "tar/reader.h"

#define STREAM_CHUNK (128 << 10)
#define HEADER_CHUNK 4096

/*
 * An archive is larger than the files in its layers by their headers, and by the images that are not
 * chosen.
 */
#define SPOOL_SLACK (UINT64_C(64) << 20)

/*
 * Feeds the tar reader. Offsets count in the file that the bundle will read: the input itself, or the
 * spool.
 */
struct scan {
        struct tar_input tar;
        struct input *input;
        uint64_t start, offset;
        uint64_t file_size;   /* of a regular file, else 0 */
        uint64_t content_end; /* of the current entry */
        uint64_t max_spool;
        char buffer[STREAM_CHUNK];
};

static int report(const struct scan *scan, uint64_t done)
{
        return observer_progress(scan->input->bundle.origin.observer, "read", "", done, scan->file_size);
}

static ssize_t next_in_place(struct tar_input *tar, const void **ret)
{
        struct scan *scan = (struct scan *) tar;
        uint64_t skip_end = MIN(scan->content_end, scan->file_size);
        ssize_t n = report(scan, scan->offset);

        if (n < 0)
                return n;

        /* Nobody looks at content here, so whatever the buffer holds stands in for it. */
        if (scan->offset < skip_end)
                n = (ssize_t) MIN(skip_end - scan->offset, sizeof(scan->buffer));
        else
                n = pread_all(scan->input->raw.fd, scan->buffer, HEADER_CHUNK, scan->offset);
        if (n < 0)
                return error_errno((int) n, "cannot read the input");

        scan->offset += n;
        *ret = scan->buffer;
        return n;
}

static ssize_t next_spooling(struct tar_input *tar, const void **ret)
{
        struct scan *scan = (struct scan *) tar;
        struct input *input = scan->input;
        struct source *source = decompressor_source(input->decompressor);
        ssize_t n;
        int r;

        do {
                r = report(scan, decompressor_consumed(input->decompressor));
                n = r < 0 ? r : source->read(source, scan->buffer, sizeof(scan->buffer));
        } while (n == -EAGAIN);
        if (n <= 0)
                return n;

        if (input->spool.size + n > scan->max_spool)
                return error_set(-EFBIG,
                                 "the archive is larger than %" PRIu64 " bytes, far more than the size limit "
                                 "allows",
                                 scan->max_spool);

        r = input->spool.sink.write(&input->spool.sink, scan->buffer, n);
        *ret = scan->buffer;
        return r < 0 ? r : n;
}

static int discard(struct sink *sink, const void *data, size_t size)
{
        (void) sink, (void) data, (void) size;
        return 0;
}

/* Fills the bundle, and returns whether the tar is an image archive. */
static int scan_entries(struct scan *scan, bool told_image)
{
        _cleanup_(tar_reader_freep) struct tar_reader *reader = NULL;
        struct detection detection = { .can_seek = scan->tar.next == next_in_place };
        struct bundle *bundle = &scan->input->bundle;
        struct sink framing = { .write = discard };
        const struct tar_entry *entry;
        int r;

        r = tar_reader_new(&scan->tar, &framing, &reader);
        while (r >= 0 && (r = tar_next(reader, &entry)) > 0) {
                uint64_t offset = scan->start + tar_position(reader);
                char path[PATH_MAX];
                bool usable = path_clean(entry->path, path) >= 0;

                if (!told_image && (!usable || detect_add(&detection, path, entry)))
                        return 0;

                scan->content_end = entry->sparse ? offset : offset + entry->size;
                r = usable ? bundle_add(bundle, path, entry, offset) : 0;
                if (r == -E2BIG && !told_image && detection.n_strays > 0)
                        return 0;
        }
        if (r < 0)
                return r;

        return told_image ? 1 : detect_finish(&detection, bundle);
}

static ssize_t layer_read(struct source *source, void *buffer, size_t size)
{
        struct input *input = (struct input *) source;
        struct source *rest = decompressor_source(input->decompressor);

        if (input->replay.offset < input->replay.end)
                return input->replay.source.read(&input->replay.source, buffer, size);

        spool_close(&input->spool);
        return rest->read(rest, buffer, size);
}

static bool is_plain_file(int fd, off_t position)
{
        char start[TAR_BLOCK];
        ssize_t n = position < 0 ? -1 : pread_all(fd, start, sizeof(start), position);

        return n >= 0 && !compression_detect(start, n);
}

static int scan_input(struct input *input, lamina_store *store, const struct stat *status,
                      const struct lamina_load_options *options)
{
        _cleanup_free_ struct scan *scan = calloc(1, sizeof(*scan));
        int fd = input->raw.fd, r;
        off_t position = S_ISREG(status->st_mode) ? lseek(fd, 0, SEEK_CUR) : -1;

        if (!scan)
                return error_oom();
        scan->input = input;
        scan->file_size = position < 0 ? 0 : status->st_size;
        scan->max_spool = options->max_size > 0 && options->max_size < INT64_MAX / 2
                                  ? 2 * options->max_size + SPOOL_SLACK
                                  : UINT64_MAX;

        if (is_plain_file(fd, position)) {
                scan->tar.next = next_in_place;
                scan->start = scan->offset = position;
                input->bundle.fd = fd;
        } else {
                r = spool_open(&input->spool, store, input->bundle.origin.observer);
                if (r >= 0)
                        r = decompressor_new(&input->raw.source, &input->decompressor);
                if (r < 0)
                        return r;
                scan->tar.next = next_spooling;
                input->bundle.fd = input->spool.fd;
        }

        r = scan_entries(scan, options->flags & LAMINA_LOAD_AS_IMAGE);
        if (r < 0)
                return r;

        input->is_image = r > 0;
        input->rewound = position >= 0 && lseek(fd, position, SEEK_SET) >= 0;
        slice_init(&input->replay, input->spool.fd, 0, input->spool.size);
        if (!input->is_image && input->rewound)
                spool_close(&input->spool);
        return 0;
}

int input_open(struct input *input, lamina_store *store, int fd, const struct lamina_load_options *options,
               struct observer *observer)
{
        struct stat status;

        *input = (struct input){ .layer.read = layer_read, .spool = SPOOL_INIT };
        bundle_init(&input->bundle, observer);
        fd_source_init(&input->raw, fd);

        if (fstat(fd, &status) < 0)
                return error_errno(-errno, "cannot read the input");

        if (S_ISDIR(status.st_mode)) {
                if (options->flags & LAMINA_LOAD_AS_LAYER)
                        return error_set(-EISDIR, "a directory is not a layer tar (pack it with tar)");
                input->is_image = input->bundle.is_directory = true;
                input->bundle.follow_links = options->flags & LAMINA_LOAD_FOLLOW_LINKS;
                input->bundle.fd = fd;
                return 0;
        }

        if (options->flags & LAMINA_LOAD_AS_LAYER) {
                input->rewound = true;
                return 0;
        }
        return scan_input(input, store, &status, options);
}

void input_done(struct input *input)
{
        bundle_done(&input->bundle);
        decompressor_freep(&input->decompressor);
        spool_close(&input->spool);
}
