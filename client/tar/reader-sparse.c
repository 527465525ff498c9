/* SPDX-License-Identifier: Apache-2.0 */
/* The four ways in which GNU tar describes a file's holes. */
#include "tar/reader-private.h"

static int add_extent(struct tar_reader *reader, int64_t offset, int64_t size)
{
        const struct tar_extent extent = { offset, size };

        /* A map may end with an empty extent, which is no run of data. */
        if (reader->extents.size / sizeof(extent) >= TAR_EXTENTS_MAX + (size == 0))
                return error_set(-EBADMSG, "its sparse map has more than %d runs", TAR_EXTENTS_MAX);
        return buffer_append(&reader->extents, &extent, sizeof(extent)) ? 0 : error_oom();
}

static int bad_map(void)
{
        return error_set(-EBADMSG, "its sparse map is malformed");
}

/* GNU's old format: a few extents in the header, and blocks of more after it. */
static int read_gnu_map(struct tar_reader *reader)
{
        struct {
                struct tar_sparse_field fields[21];
                char more;
                char unused[7];
        } block = { .more = reader->header.gnu.more_sparse };

        memcpy(block.fields, FIELD(reader->header.gnu.sparse));
        for (;;) {
                int r;

                for (size_t i = 0; i < ELEMENTSOF(block.fields) && block.fields[i].offset[0]; i++) {
                        int64_t offset, size;

                        if (!tar_number(FIELD(block.fields[i].offset), &offset) ||
                            !tar_number(FIELD(block.fields[i].size), &size))
                                return bad_map();
                        r = add_extent(reader, offset, size);
                        if (r < 0)
                                return r;
                }
                if (!block.more)
                        return 0;

                r = tar_pass_header_data(reader, &block, sizeof(block));
                if (r < 0)
                        return r;
        }
}

/* Formats 0.0 and 0.1: offsets and sizes in the PAX header, between commas. */
static int read_comma_map(struct tar_reader *reader)
{
        for (const char *text = reader->pax.values[PAX_SPARSE_MAP] ?: ""; *text; text += *text == ',') {
                int64_t offset, size;
                int r;

                text = pax_decimal(text, &offset);
                text = text && *text == ',' ? pax_decimal(text + 1, &size) : NULL;
                if (!text)
                        return bad_map();

                r = add_extent(reader, offset, size);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* Format 1.0: a count, then offsets and sizes, a line each, in whole blocks before the content. */
static int read_line_map(struct tar_reader *reader)
{
        int64_t count = 0, offset = 0, value;
        char block[TAR_BLOCK], line[24];
        size_t used = sizeof(block), length = 0;

        for (uint64_t lines = 0; lines <= 2 * (uint64_t) count;) {
                const char *rest;
                int r;

                if (used == sizeof(block)) {
                        r = reader->unread < sizeof(block)
                                    ? bad_map()
                                    : tar_pass_header_data(reader, block, sizeof(block));
                        if (r < 0)
                                return r;
                        reader->unread -= sizeof(block);
                        used = 0;
                }

                line[length++] = block[used++];
                if (line[length - 1] != '\n' && length < sizeof(line) - 1)
                        continue;

                line[length] = '\0';
                rest = pax_decimal(line, lines == 0 ? &count : lines % 2 ? &offset : &value);
                if (!rest || *rest != '\n')
                        return bad_map();
                r = lines > 0 && lines % 2 == 0 ? add_extent(reader, offset, value) : 0;
                if (r < 0)
                        return r;
                length = 0;
                lines++;
        }
        return 0;
}

static int check_map(struct tar_reader *reader, int64_t size)
{
        struct tar_entry *entry = &reader->entry;
        uint64_t end = 0, stored = 0;

        if (size < 0)
                return bad_map();

        entry->sparse = true;
        entry->size = size;
        entry->extents = (const void *) reader->extents.data;
        entry->n_extents = reader->extents.size / sizeof(struct tar_extent);

        for (size_t i = 0; i < entry->n_extents; i++) {
                const struct tar_extent *extent = &entry->extents[i];

                if (extent->offset < end || extent->offset > entry->size ||
                    extent->size > entry->size - extent->offset)
                        return bad_map();
                end = extent->offset + extent->size;
                stored += extent->size;
        }
        return stored == reader->unread ? 0 : bad_map();
}

int tar_parse_sparse(struct tar_reader *reader)
{
        const struct pax *pax = &reader->pax;
        int64_t size = -1, major = 0;
        int r;

        if (reader->header.type == 'S') {
                r = tar_is_gnu(&reader->header) && tar_number(FIELD(reader->header.gnu.real_size), &size)
                            ? read_gnu_map(reader)
                            : bad_map();
                return r < 0 ? r : check_map(reader, size);
        }

        if (!pax->values[PAX_SPARSE_MAJOR] && !pax->values[PAX_SPARSE_MAP] &&
            !pax->values[PAX_SPARSE_BLOCKS]) {
                reader->extent.size = reader->unread;
                return 0;
        }

        r = pax_get_number(pax, pax->values[PAX_SPARSE_SIZE] ? PAX_SPARSE_SIZE : PAX_SPARSE_REAL_SIZE, &size);
        if (r >= 0)
                r = pax_get_number(pax, PAX_SPARSE_MAJOR, &major);
        if (r >= 0)
                r = major == 0 ? read_comma_map(reader) : major == 1 ? read_line_map(reader) : bad_map();
        return r < 0 ? r : check_map(reader, size);
}
