/* SPDX-License-Identifier: Apache-2.0 */
#include "tar/reader.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/io.h"
#include "tar/reader-private.h"

static ssize_t borrow(struct tar_reader *reader, uint64_t limit, const void **ret)
{
        size_t size;

        if (reader->n_lent == 0) {
                const void *data;
                ssize_t n = reader->input->next(reader->input, &data);

                if (n <= 0)
                        return n;
                reader->lent = data;
                reader->n_lent = n;
        }

        size = MIN(limit, reader->n_lent);
        *ret = reader->lent;
        reader->lent += size;
        reader->n_lent -= size;
        reader->position += size;
        return (ssize_t) size;
}

/* Passes bytes to the framing sink, with a copy in `copy` unless NULL. Returns 0 if the input ends first. */
static int pass(struct tar_reader *reader, void *copy, uint64_t size)
{
        for (uint64_t done = 0; done < size;) {
                const void *data;
                ssize_t n = borrow(reader, size - done, &data);
                int r;

                if (n <= 0)
                        return (int) n;
                r = reader->framing->write(reader->framing, data, n);
                if (r < 0)
                        return r;
                if (copy)
                        memcpy((char *) copy + done, data, n);
                done += n;
        }
        return 1;
}

static int cut_short(const struct tar_reader *reader, const char *where)
{
        return error_set(-EBADMSG, "the tar is cut short at byte %" PRIu64 ", inside %s", reader->position,
                         where);
}

int tar_pass_header_data(struct tar_reader *reader, void *copy, uint64_t size)
{
        int r = pass(reader, copy, size);

        return r != 0 ? r : cut_short(reader, "a header");
}

/* Returns 1, or 0 after the end of the archive, for which the end of the input will do. */
static int read_header(struct tar_reader *reader)
{
        struct tar_header *header = &reader->header;

        for (unsigned zero_blocks = 0; zero_blocks < 2; zero_blocks++) {
                int r;

                reader->header_position = reader->position;
                memset(header, 0, sizeof(*header));
                r = pass(reader, header, sizeof(*header));
                if (r < 0)
                        return r;
                if (is_zeros(header, sizeof(*header)))
                        continue;

                if (reader->header_position == 0 && !tar_checksum_valid(header))
                        return error_set(
                                -EBADMSG,
                                "not a tar archive, or a damaged one: the header at byte 0 has a wrong checksum");
                if (r == 0)
                        return cut_short(reader, "a header");
                if (zero_blocks > 0)
                        return error_set(-EBADMSG,
                                         "the tar is damaged: the header at byte %" PRIu64 " is all zeros",
                                         reader->header_position - TAR_BLOCK);
                if (!tar_checksum_valid(header))
                        return error_set(-EBADMSG,
                                         "the tar is damaged: the header at byte %" PRIu64
                                         " has a wrong checksum",
                                         reader->header_position);
                return 1;
        }
        return pass(reader, NULL, UINT64_MAX);
}

static int read_extension(struct tar_reader *reader, struct buffer *buffer)
{
        int64_t size;
        int r;

        r = tar_get_number(FIELD(reader->header.size), "size", &size);
        if (r < 0)
                return r;
        if (size < 0 || size > TAR_HEADER_MAX)
                return error_set(-EBADMSG, "it has %" PRId64 " bytes, and the limit is %d", size,
                                 TAR_HEADER_MAX);

        buffer->size = 0;
        if (!buffer_extend(buffer, size))
                return error_oom();

        r = tar_pass_header_data(reader, buffer->data, size);
        return r < 0 ? r : pass(reader, NULL, tar_padding(size));
}

static int leave_entry(struct tar_reader *reader)
{
        int r = pass(reader, NULL, reader->unread);

        if (r == 0)
                return error_prefix(cut_short(reader, "its content"), "entry \"%s\"", reader->entry.path);

        /* Some programs stop after the last file's last byte, so the padding may be missing. */
        if (r > 0)
                r = pass(reader, NULL, reader->padding);

        pax_clear(&reader->pax);
        reader->long_name.size = reader->long_link.size = reader->extents.size = 0;
        reader->unread = reader->padding = reader->next_extent = 0;
        reader->extent = (struct tar_extent){ 0 };
        reader->entry = (struct tar_entry){ 0 };
        return r;
}

/* Returns 1 if the header was not an entry's own. */
static int read_extended_header(struct tar_reader *reader)
{
        _cleanup_(buffer_free) struct buffer ignored = { 0 };
        int r;

        switch (reader->header.type) {
        case 'x':
        case 'X':
                pax_clear(&reader->pax);
                r = read_extension(reader, &reader->pax.text);
                if (r >= 0)
                        r = pax_parse(&reader->pax);
                break;
        case 'L':
                r = read_extension(reader, &reader->long_name);
                break;
        case 'K':
                r = read_extension(reader, &reader->long_link);
                break;
        case 'g': /* a global header, which no container engine applies */
        case 'V': /* a volume label */
                r = read_extension(reader, &ignored);
                break;
        default:
                return 0;
        }

        reader->passed_rare_header |= !strchr("xLK", reader->header.type);
        return r < 0 ? error_prefix(r, "the extended header at byte %" PRIu64, reader->header_position) : 1;
}

int tar_next(struct tar_reader *reader, const struct tar_entry **ret)
{
        int r;

        r = leave_entry(reader);
        if (r < 0)
                return r;

        do {
                r = read_header(reader);
                if (r == 0 && reader->pax.text.size + reader->long_name.size + reader->long_link.size > 0)
                        return cut_short(reader, "a header");
                if (r <= 0)
                        return r;
                r = read_extended_header(reader);
        } while (r > 0);
        if (r < 0)
                return r;

        r = tar_parse_entry(reader);
        if (r < 0)
                return error_prefix(r, "entry \"%s\" at byte %" PRIu64, reader->entry.path,
                                    reader->header_position);

        *ret = &reader->entry;
        return 1;
}

ssize_t tar_read(struct tar_reader *reader, const void **ret, uint64_t *ret_offset)
{
        ssize_t n;

        while (reader->extent.size == 0) {
                if (reader->next_extent == reader->entry.n_extents)
                        return 0;
                reader->extent = reader->entry.extents[reader->next_extent++];
        }

        n = borrow(reader, reader->extent.size, ret);
        if (n <= 0)
                return n < 0 ? n : cut_short(reader, "its content");

        *ret_offset = reader->extent.offset;
        reader->extent.offset += n;
        reader->extent.size -= n;
        reader->unread -= n;
        return n;
}

bool tar_skip_absent(struct tar_reader *reader)
{
        if (reader->entry.sparse || (reader->unread > 0 && reader->n_lent > 0))
                return false;

        reader->position += TAKE_VALUE(reader->unread, 0);
        reader->extent.size = 0;
        return true;
}

uint64_t tar_position(const struct tar_reader *reader)
{
        return reader->position;
}

int tar_reader_new(struct tar_input *input, struct sink *framing, struct tar_reader **ret)
{
        struct tar_reader *reader = calloc(1, sizeof(*reader));

        if (!reader)
                return error_oom();

        reader->input = input;
        reader->framing = framing;
        *ret = reader;
        return 0;
}

void tar_reader_freep(struct tar_reader **reader)
{
        if (!*reader)
                return;

        pax_free(&(*reader)->pax);
        buffer_free(&(*reader)->long_name);
        buffer_free(&(*reader)->long_link);
        buffer_free(&(*reader)->extents);
        free(TAKE_PTR(*reader));
}
