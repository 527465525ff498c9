/* SPDX-License-Identifier: Apache-2.0 */
/* Reading the tar-split, and keeping its bytes. They are mostly zeros, so they are kept as runs. */
#include <endian.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/base64.h"
#include "base/error.h"
#include "chunked/contents-private.h"

#define RUN_MAX 4096
#define ZEROS_MIN 32 /* fewer are not worth a run */

/* Its bytes follow it, and its zeros follow those in the tar. */
struct run_header {
        uint16_t n_bytes, n_zeros;
};

static const char zeros[RUN_MAX];

struct split {
        struct json_scan *scan;
        struct chunked_contents *contents;
        size_t n_placed;
        struct buffer payload;
};

static bool starts_zeros(const char *data, size_t size)
{
        return size >= ZEROS_MIN && memcmp(data, zeros, ZEROS_MIN) == 0;
}

static int add_framing(struct chunked_contents *contents, const char *data, size_t size)
{
        contents->tar_size += size;
        for (const char *end = data + size; data < end;) {
                const char *start = data;
                struct run_header run = { 0 };

                while (data < end && data - start < RUN_MAX && !starts_zeros(data, end - data))
                        data += MIN(end - data, ZEROS_MIN / 2);
                run.n_bytes = data - start;
                for (; run.n_zeros < RUN_MAX && starts_zeros(data, end - data); data += ZEROS_MIN)
                        run.n_zeros += ZEROS_MIN;

                if (contents->framing.size + sizeof(run) + run.n_bytes > CHUNKED_FRAMING_MAX)
                        return error_set(-EFBIG, "it has more than %d MiB of headers",
                                         CHUNKED_FRAMING_MAX >> 20);
                if (!buffer_append(&contents->framing, &run, sizeof(run)) ||
                    !buffer_append(&contents->framing, start, run.n_bytes))
                        return error_oom();
        }
        return 0;
}

static ssize_t framing_next(struct tar_input *input, const void **ret)
{
        struct chunked_framing *framing = (struct chunked_framing *) input;
        struct run_header run;

        if (framing->zeros == 0 && framing->next != framing->end) {
                memcpy(&run, framing->next, sizeof(run));
                *ret = framing->next + sizeof(run);
                framing->next += sizeof(run) + run.n_bytes;
                framing->zeros = run.n_zeros;
                if (run.n_bytes > 0)
                        return run.n_bytes;
        }

        *ret = zeros;
        return (ssize_t) TAKE_VALUE(framing->zeros, 0);
}

void chunked_framing_init(struct chunked_framing *framing, const struct chunked_contents *contents)
{
        const char *start = contents->framing.data ?: zeros;

        *framing = (struct chunked_framing){ { framing_next }, start, start + contents->framing.size, 0 };
}

static int disagree(void)
{
        return error_set(-EBADMSG, "it has other files than the table");
}

static int place_file(struct split *split, uint64_t size)
{
        struct chunked_contents *contents = split->contents;
        uint64_t crc = 0;

        if (split->n_placed == contents->n_files || contents->files[split->n_placed].size != size)
                return disagree();
        if (contents->tar_size + size > INT64_MAX / 2)
                return error_set(-EFBIG, "its files are impossibly large");

        if (split->payload.size == sizeof(crc))
                memcpy(&crc, split->payload.data, sizeof(crc));

        contents->files[split->n_placed].crc = be64toh(crc);
        contents->files[split->n_placed++].position = contents->tar_size;
        contents->tar_size += size;
        return 0;
}

static int scan_payload(struct split *split)
{
        const char *text;
        ssize_t n = json_scan_string(split->scan, &text);

        if (n < 0)
                return (int) n;

        split->payload.size = 0;
        if (!buffer_extend(&split->payload, n))
                return error_oom();

        n = base64_parse(text, n, split->payload.data);
        if (n < 0)
                return error_set(-EBADMSG, "a payload is not base64");
        split->payload.size = n;
        return 0;
}

/* Lines are taken in the order that they have. */
static int parse_line(struct split *split)
{
        struct json_scan *scan = split->scan;
        uint64_t type = 0, size = 0;
        const char *key;
        int r = json_scan_enter(scan, '{');

        split->payload.size = 0;
        for (bool inside = r > 0; inside && r >= 0 && (r = json_scan_member(scan, &key)) > 0;)
                r = strcmp(key, "type") == 0      ? json_scan_number(scan, &type)
                    : strcmp(key, "size") == 0    ? json_scan_number(scan, &size)
                    : strcmp(key, "payload") == 0 ? scan_payload(split)
                                                  : json_scan_skip(scan);
        if (r < 0)
                return r;

        if (type == CHUNKED_SPLIT_FILE)
                return size > 0 ? place_file(split, size) : 0;
        if (type != CHUNKED_SPLIT_SEGMENT)
                return error_set(-EBADMSG, "a line has the unknown type %" PRIu64, type);
        return split->payload.size > 0
                       ? add_framing(split->contents, split->payload.data, split->payload.size)
                       : 0;
}

static int discard(struct sink *sink, const void *data, size_t size)
{
        (void) sink, (void) data, (void) size;
        return 0;
}

/* Otherwise a file of the store's could be put where a header is read, and be quoted in a message. */
static int check_headers(const struct chunked_contents *contents, struct observer *observer)
{
        _cleanup_(tar_reader_freep) struct tar_reader *reader = NULL;
        struct sink sink = { discard };
        struct chunked_framing framing;
        const struct tar_entry *entry;
        size_t n_files = 0;
        int r;

        chunked_framing_init(&framing, contents);
        r = tar_reader_new(&framing.input, &sink, &reader);
        for (unsigned n = 1; r >= 0 && (r = tar_next(reader, &entry)) > 0; n++) {
                if (entry->sparse)
                        return error_set(-EBADMSG, "it has the sparse file \"%s\"", entry->path);

                if (S_ISREG(entry->mode) && !entry->hardlink && entry->size > 0) {
                        if (n_files == contents->n_files || contents->files[n_files].size != entry->size ||
                            contents->files[n_files].position != tar_position(reader))
                                return disagree();
                        n_files++;
                }
                if (!tar_skip_absent(reader) || tar_position(reader) > contents->tar_size)
                        return disagree();

                r = n % 4096 == 0 ? observer_progress(observer, "resolve", "", 0, 0) : 0;
        }
        if (r < 0)
                return r;
        return n_files == contents->n_files && tar_position(reader) == contents->tar_size ? 0 : disagree();
}

int chunked_parse_split(struct json_scan *scan, struct chunked_contents *contents)
{
        struct split split = { .scan = scan, .contents = contents };
        int r = 0;

        while (r >= 0 && (r = json_scan_more(scan)) > 0)
                r = parse_line(&split);
        buffer_free(&split.payload);
        if (r < 0)
                return r;

        return split.n_placed == contents->n_files ? check_headers(contents, scan->observer) : disagree();
}
