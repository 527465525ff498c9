/* SPDX-License-Identifier: Apache-2.0 */
/* What a header's fields mean, in each of the formats. */
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "tar/reader-private.h"

int tar_get_number(const char *field, size_t size, const char *what, int64_t *ret)
{
        return tar_number(field, size, ret) ? 0 : error_set(-EBADMSG, "its %s is not a number", what);
}

/* Reads a field that a PAX record may override, and that lies between `min` and `max`. */
static int get_bounded(const struct tar_reader *reader, const char *field, size_t size, enum pax_key key,
                       const char *what, int64_t min, int64_t max, int64_t *ret)
{
        int r = reader->pax.values[key] ? pax_get_number(&reader->pax, key, ret)
                                        : tar_get_number(field, size, what, ret);

        if (r < 0)
                return r;
        return *ret >= min && *ret <= max
                       ? 0
                       : error_set(-EBADMSG, "its %s %" PRId64 " is out of range", what, *ret);
}

/* Some systems have signed ids. To chown(), -1 is no owner, so other unpackers leave such a file to root. */
static int get_id(const struct tar_reader *reader, const char *field, size_t size, enum pax_key key,
                  const char *what, uint32_t *ret)
{
        int64_t id = 0;
        int r = get_bounded(reader, field, size, key, what, INT32_MIN, UINT32_MAX, &id);

        if (r >= 0)
                *ret = (uint32_t) id == UINT32_MAX ? 0 : (uint32_t) id;
        return r;
}

static int prefix_size(const struct tar_header *header)
{
        int64_t ignored;

        /* GNU headers have times there, but Go before 1.8 wrote a prefix all the same. */
        if (tar_is_gnu(header))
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

        r = reader->pax.values[PAX_MTIME] ? 0 : tar_get_number(FIELD(reader->header.mtime), "time", &seconds);
        if (r < 0)
                return r;

        entry->mtime.tv_sec = seconds;
        r = pax_get_time(&reader->pax, PAX_MTIME, &entry->mtime);
        if (r < 0)
                return r;

        entry->atime = entry->mtime;
        return pax_get_time(&reader->pax, PAX_ATIME, &entry->atime);
}

int tar_parse_entry(struct tar_reader *reader)
{
        const struct tar_header *header = &reader->header;
        struct tar_entry *entry = &reader->entry;
        int64_t size, mode;
        int r;

        parse_names(reader);
        r = get_bounded(reader, FIELD(header->size), PAX_SIZE, "size", 0, INT64_MAX, &size);
        if (r >= 0)
                r = get_id(reader, FIELD(header->uid), PAX_UID, "user id", &entry->uid);
        if (r >= 0)
                r = get_id(reader, FIELD(header->gid), PAX_GID, "group id", &entry->gid);
        if (r >= 0)
                r = tar_get_number(FIELD(header->mode), "mode", &mode);
        if (r >= 0)
                r = parse_type(reader, &size);
        if (r >= 0)
                r = parse_device(reader);
        if (r >= 0)
                r = parse_times(reader);
        if (r < 0)
                return r;

        entry->mode |= mode & 07777;
        entry->unusable = reader->pax.unusable;
        entry->unusable_reason = reader->pax.unusable_reason;
        entry->xattrs = (const void *) reader->pax.xattrs.data;
        entry->n_xattrs = reader->pax.xattrs.size / sizeof(struct tar_xattr);
        reader->unread = size;
        reader->padding = tar_padding(size);
        return S_ISREG(entry->mode) && !entry->hardlink ? tar_parse_sparse(reader) : 0;
}
