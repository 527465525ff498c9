/* SPDX-License-Identifier: Apache-2.0 */
#include "archive/tar-reader.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "archive/pax.h"
#include "base/error.h"

#define GNU_MAGIC "ustar  "
#define FIELD(field) (field), sizeof(field)

struct tar_reader {
        struct tar_input *input;
        struct sink *framing;
        const uint8_t *lent;
        size_t n_lent;
        uint64_t position;
        uint64_t header_position;

        struct tar_header header;
        struct pax pax;
        struct buffer long_name, long_link, extents;
        char name[155 + 1 + 100 + 1], link[100 + 1];
        struct tar_entry entry;

        uint64_t unread; /* what the archive still holds of the entry */
        size_t padding;
        struct tar_extent extent; /* the rest of the one being read */
        size_t next_extent;
};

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

static int pass_header_data(struct tar_reader *reader, void *copy, uint64_t size)
{
        int r = pass(reader, copy, size);

        return r != 0 ? r : cut_short(reader, "a header");
}

static int get_number(const char *field, size_t size, const char *what, int64_t *ret)
{
        return tar_number(field, size, ret) ? 0 : error_set(-EBADMSG, "its %s is not a number", what);
}

/* Reads a field that a PAX record may override, and that lies between 0 and `max`. */
static int get_bounded(const struct tar_reader *reader, const char *field, size_t size, enum pax_key key,
                       const char *what, int64_t max, int64_t *ret)
{
        int r = reader->pax.values[key] ? pax_get_number(&reader->pax, key, ret)
                                        : get_number(field, size, what, ret);

        if (r < 0)
                return r;
        return *ret >= 0 && *ret <= max
                       ? 0
                       : error_set(-EBADMSG, "its %s %" PRId64 " is out of range", what, *ret);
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

        r = get_number(FIELD(reader->header.size), "size", &size);
        if (r < 0)
                return r;
        if (size < 0 || size > TAR_HEADER_MAX)
                return error_set(-EBADMSG, "it has %" PRId64 " bytes, and the limit is %d", size,
                                 TAR_HEADER_MAX);

        buffer->size = 0;
        if (!buffer_extend(buffer, size))
                return error_oom();

        r = pass_header_data(reader, buffer->data, size);
        return r < 0 ? r : pass(reader, NULL, tar_padding(size));
}

static bool is_gnu(const struct tar_header *header)
{
        return memcmp(header->magic, GNU_MAGIC, sizeof(GNU_MAGIC)) == 0;
}

static int prefix_size(const struct tar_header *header)
{
        int64_t ignored;

        /* GNU headers have times there, but Go before 1.8 wrote a prefix all the same. */
        if (is_gnu(header))
                return tar_number(FIELD(header->gnu.atime), &ignored) &&
                                       tar_number(FIELD(header->gnu.ctime), &ignored)
                               ? 0
                               : sizeof(header->prefix);
        if (memcmp(header->magic, "ustar", sizeof("ustar")) != 0)
                return 0;
        return memcmp(header->star.magic, "tar", sizeof("tar")) == 0 ? sizeof(header->star.prefix)
                                                                     : sizeof(header->prefix);
}

static void parse_names(struct tar_reader *reader)
{
        const struct tar_header *header = &reader->header;
        const char *const *values = reader->pax.values;
        size_t used = strnlen(header->prefix, prefix_size(header));

        memcpy(reader->name, header->prefix, used);
        if (used > 0)
                reader->name[used++] = '/';
        *(char *) mempcpy(reader->name + used, FIELD(header->name)) = '\0';
        memcpy(reader->link, FIELD(header->link));

        reader->entry.path = values[PAX_SPARSE_NAME] ?:
                             reader->long_name.size > 0 ? reader->long_name.data : values[PAX_PATH] ?: reader->name;
        reader->entry.link = reader->long_link.size > 0 ? reader->long_link.data : values[PAX_LINKPATH] ?: reader->link;
}

static int parse_type(struct tar_reader *reader, int64_t *size)
{
        static const mode_t bare_types[] = { S_IFREG, S_IFLNK, S_IFCHR, S_IFBLK, S_IFDIR, S_IFIFO };
        struct tar_entry *entry = &reader->entry;
        const char type = reader->header.type;
        const size_t length = strlen(entry->path);
        const bool slash = length > 0 && entry->path[length - 1] == '/';

        if (type >= '1' && type <= '6') {
                /* These have no content, whatever their size says. */
                entry->mode = bare_types[type - '1'];
                entry->hardlink = type == '1';
                *size = 0;
        } else if (slash && (type == '\0' || (type == '0' && *size == 0))) {
                entry->mode = S_IFDIR;
                *size = 0;
        } else if (type == 'D') {
                entry->mode = S_IFDIR;
        } else if (type == '0' || type == '\0' || type == '7' || type == 'S') {
                entry->mode = S_IFREG;
                entry->size = *size;
        } else {
                return error_set(-EBADMSG, "its type \"%c\" is unknown", type);
        }

        if (!entry->hardlink && !S_ISLNK(entry->mode))
                entry->link = NULL;
        return 0;
}

static int parse_device(struct tar_reader *reader)
{
        int64_t major, minor;

        if (!S_ISCHR(reader->entry.mode) && !S_ISBLK(reader->entry.mode))
                return 0;
        if (!tar_number(FIELD(reader->header.major), &major) ||
            !tar_number(FIELD(reader->header.minor), &minor) || (uint64_t) major >= 1 << 12 ||
            (uint64_t) minor >= 1 << 20)
                return error_set(-EBADMSG, "its device number is not one that Linux has");

        reader->entry.device = makedev(major, minor);
        return 0;
}

static int parse_times(struct tar_reader *reader)
{
        struct tar_entry *entry = &reader->entry;
        int64_t seconds = 0;
        int r;

        r = reader->pax.values[PAX_MTIME] ? 0 : get_number(FIELD(reader->header.mtime), "time", &seconds);
        if (r < 0)
                return r;

        entry->mtime.tv_sec = seconds;
        r = pax_get_time(&reader->pax, PAX_MTIME, &entry->mtime);
        if (r < 0)
                return r;

        entry->atime = entry->mtime;
        return pax_get_time(&reader->pax, PAX_ATIME, &entry->atime);
}

static int add_extent(struct tar_reader *reader, int64_t offset, int64_t size)
{
        const struct tar_extent extent = { offset, size };

        if (reader->extents.size / sizeof(extent) > TAR_EXTENTS_MAX)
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

                r = pass_header_data(reader, &block, sizeof(block));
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
                        r = reader->unread < sizeof(block) ? bad_map()
                                                           : pass_header_data(reader, block, sizeof(block));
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

static int parse_sparse(struct tar_reader *reader)
{
        const struct pax *pax = &reader->pax;
        int64_t size = -1, major = 0;
        int r;

        if (reader->header.type == 'S') {
                r = is_gnu(&reader->header) && tar_number(FIELD(reader->header.gnu.real_size), &size)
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

static int parse_entry(struct tar_reader *reader)
{
        const struct tar_header *header = &reader->header;
        struct tar_entry *entry = &reader->entry;
        int64_t size, mode, uid, gid;
        int r;

        r = get_bounded(reader, FIELD(header->size), PAX_SIZE, "size", INT64_MAX, &size);
        if (r >= 0)
                r = get_bounded(reader, FIELD(header->uid), PAX_UID, "user id", UINT32_MAX - 1, &uid);
        if (r >= 0)
                r = get_bounded(reader, FIELD(header->gid), PAX_GID, "group id", UINT32_MAX - 1, &gid);
        if (r >= 0)
                r = get_number(FIELD(header->mode), "mode", &mode);
        if (r >= 0)
                r = parse_type(reader, &size);
        if (r >= 0)
                r = parse_device(reader);
        if (r >= 0)
                r = parse_times(reader);
        if (r < 0)
                return r;

        entry->mode |= mode & 07777;
        entry->uid = uid;
        entry->gid = gid;
        entry->xattrs = (const void *) reader->pax.xattrs.data;
        entry->n_xattrs = reader->pax.xattrs.size / sizeof(struct tar_xattr);
        reader->unread = size;
        reader->padding = tar_padding(size);
        return S_ISREG(entry->mode) && !entry->hardlink ? parse_sparse(reader) : 0;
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

        parse_names(reader);
        r = parse_entry(reader);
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
