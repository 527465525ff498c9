/* SPDX-License-Identifier: Apache-2.0 */
#include "tar/writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/error.h"
#include "common/buffer.h"

static const char zeros[2 * TAR_BLOCK];

static size_t decimal_digits(size_t value)
{
        size_t digits = 1;

        for (; value >= 10; value /= 10)
                digits++;
        return digits;
}

/* A record starts with its own length, the digits of that length included. */
static void pax_add(struct buffer *pax, const char *prefix, const char *key, const void *value, size_t size)
{
        size_t length = strlen(prefix) + strlen(key) + size + strlen(" =\n");

        length += decimal_digits(length + decimal_digits(length));
        buffer_printf(pax, "%zu %s%s=", length, prefix, key);
        buffer_append(pax, value, size);
        buffer_append(pax, "\n", 1);
}

static void pax_add_text(struct buffer *pax, const char *key, const char *value)
{
        pax_add(pax, "", key, value, strlen(value));
}

static void pax_add_number(struct buffer *pax, const char *key, int64_t value)
{
        char text[24];

        (void) snprintf(text, sizeof(text), "%" PRId64, value);
        pax_add_text(pax, key, text);
}

static bool put_octal(char *field, size_t size, uint64_t value)
{
        const bool fits = value >> (3 * (size - 1)) == 0;

        for (size_t i = size - 1; i-- > 0; value >>= 3)
                field[i] = (char) ('0' + (fits ? value & 7 : 0));
        field[size - 1] = '\0';
        return fits;
}

static bool put_text(char *field, size_t size, const char *text)
{
        const size_t length = strnlen(text, size);

        memcpy(field, text, length);
        return text[length] == '\0';
}

static void put_mtime(struct tar_header *header, struct buffer *pax, struct timespec time)
{
        const int64_t seconds = time.tv_sec;
        char text[48];

        if (put_octal(header->mtime, sizeof(header->mtime), seconds) && time.tv_nsec == 0)
                return;

        /* The text has one sign for both parts, while a timespec's nanoseconds always count forward. */
        if (seconds < 0 && time.tv_nsec > 0)
                (void) snprintf(text, sizeof(text), "-%" PRId64 ".%09ld", -(seconds + 1),
                                1000000000 - time.tv_nsec);
        else
                (void) snprintf(text, sizeof(text), "%" PRId64 ".%09ld", seconds, time.tv_nsec);
        pax_add_text(pax, "mtime", text);
}

static char type_of(const struct tar_entry *entry)
{
        if (entry->hardlink)
                return '1';

        switch (entry->mode & S_IFMT) {
        case S_IFLNK:
                return '2';
        case S_IFCHR:
                return '3';
        case S_IFBLK:
                return '4';
        case S_IFDIR:
                return '5';
        case S_IFIFO:
                return '6';
        default:
                return '0';
        }
}

static void header_init(struct tar_header *header, char type, mode_t mode)
{
        *header = (struct tar_header){ .type = type, .magic = { 'u', 's', 't', 'a', 'r', 0, '0', '0' } };
        put_octal(header->mode, sizeof(header->mode), mode & 07777);
        put_octal(header->uid, sizeof(header->uid), 0);
        put_octal(header->gid, sizeof(header->gid), 0);
        put_octal(header->mtime, sizeof(header->mtime), 0);
}

static int header_write(struct sink *sink, struct tar_header *header)
{
        put_octal(header->checksum, sizeof(header->checksum) - 1, tar_checksum(header));
        header->checksum[sizeof(header->checksum) - 1] = ' ';
        return sink->write(sink, header, sizeof(*header));
}

static int write_padded(struct sink *sink, const void *data, size_t size)
{
        int r = size > 0 ? sink->write(sink, data, size) : 0;

        return r < 0 ? r : tar_write_padding(sink, size);
}

static int pax_write(struct sink *sink, const struct buffer *pax)
{
        struct tar_header header;
        int r;

        if (pax->size == 0)
                return 0;

        header_init(&header, 'x', 0644);
        put_text(header.name, sizeof(header.name), "PaxHeader");
        put_octal(header.size, sizeof(header.size), pax->size);

        r = header_write(sink, &header);
        return r < 0 ? r : write_padded(sink, pax->data, pax->size);
}

/* GNU's sparse format 1.0, whose map comes before the content. Returns the size of both. */
static uint64_t describe_sparse(const struct tar_entry *entry, struct buffer *pax, struct buffer *map)
{
        uint64_t stored = 0;

        pax_add_number(pax, "GNU.sparse.major", 1);
        pax_add_number(pax, "GNU.sparse.minor", 0);
        pax_add_text(pax, "GNU.sparse.name", entry->path);
        pax_add_number(pax, "GNU.sparse.realsize", (int64_t) entry->size);

        buffer_printf(map, "%zu\n", entry->n_extents + 1);
        for (size_t i = 0; i < entry->n_extents; i++) {
                const struct tar_extent *extent = &entry->extents[i];

                buffer_printf(map, "%" PRIu64 "\n%" PRIu64 "\n", extent->offset, extent->size);
                stored += extent->size;
        }
        /* GNU tar takes the file's size from its last extent. */
        buffer_printf(map, "%" PRIu64 "\n0\n", entry->size);

        return map->size + tar_padding(map->size) + stored;
}

int tar_write_header(struct sink *sink, const struct tar_entry *entry)
{
        _cleanup_(buffer_free) struct buffer pax = { 0 }, map = { 0 };
        struct tar_header header;
        uint64_t size;
        int r;

        header_init(&header, type_of(entry), entry->mode);
        size = header.type == '0' ? entry->size : 0;

        if (entry->sparse) {
                put_text(header.name, sizeof(header.name), "GNUSparseFile.0/data");
                size = describe_sparse(entry, &pax, &map);
        } else if (!put_text(header.name, sizeof(header.name), entry->path)) {
                pax_add_text(&pax, "path", entry->path);
        }
        if (entry->link && !put_text(header.link, sizeof(header.link), entry->link))
                pax_add_text(&pax, "linkpath", entry->link);
        if (!put_octal(header.size, sizeof(header.size), size))
                pax_add_number(&pax, "size", (int64_t) size);
        if (!put_octal(header.uid, sizeof(header.uid), entry->uid))
                pax_add_number(&pax, "uid", entry->uid);
        if (!put_octal(header.gid, sizeof(header.gid), entry->gid))
                pax_add_number(&pax, "gid", entry->gid);
        put_mtime(&header, &pax, entry->mtime);
        put_octal(header.major, sizeof(header.major), major(entry->device));
        put_octal(header.minor, sizeof(header.minor), minor(entry->device));
        for (size_t i = 0; i < entry->n_xattrs; i++)
                pax_add(&pax, PAX_XATTR, entry->xattrs[i].name, entry->xattrs[i].value,
                        entry->xattrs[i].size);

        if (pax.failed || map.failed)
                return error_oom();

        r = pax_write(sink, &pax);
        if (r < 0)
                return r;
        r = header_write(sink, &header);
        return r < 0 ? r : write_padded(sink, map.data, map.size);
}

int tar_write_padding(struct sink *sink, uint64_t size)
{
        return tar_padding(size) > 0 ? sink->write(sink, zeros, tar_padding(size)) : 0;
}

int tar_write_entry(struct sink *sink, const struct tar_entry *entry, const void *content)
{
        int r = tar_write_header(sink, entry);

        return r < 0 ? r : write_padded(sink, content, content ? entry->size : 0);
}

int tar_write_end(struct sink *sink)
{
        return sink->write(sink, zeros, sizeof(zeros));
}
