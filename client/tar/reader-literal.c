/* SPDX-License-Identifier: Apache-2.0 */
/* An entry's fields as Go's archive/tar reports them, before anything is left out or put right. */
#include <sys/stat.h>

#include "tar/reader-private.h"

static bool get_number(const struct tar_reader *reader, const char *field, size_t size, enum pax_key key,
                       int64_t *ret)
{
        return reader->pax.values[key] ? pax_get_number(&reader->pax, key, ret) >= 0
                                       : tar_number(field, size, ret);
}

/* The fields after those of v7. */
static bool get_later_fields(const struct tar_header *header, struct tar_literal *literal)
{
        const bool ustar = memcmp(header->magic, "ustar", sizeof("ustar")) == 0;
        const size_t width = sizeof(header->gnu.atime);
        int64_t atime = 0, ctime = 0;

        if (!ustar && !tar_is_gnu(header))
                return true;

        if (!ustar) {
                if ((header->gnu.atime[0] && !tar_number(header->gnu.atime, width, &atime)) ||
                    (header->gnu.ctime[0] && !tar_number(header->gnu.ctime, width, &ctime)))
                        atime = ctime = 0;
        } else if (memcmp(header->star.magic, "tar", sizeof("tar")) == 0 &&
                   (!tar_number(header->star.times, width, &atime) ||
                    !tar_number(header->star.times + width, width, &ctime)))
                return false;

        literal->atime.tv_sec = atime;
        literal->ctime.tv_sec = ctime;
        return tar_number(FIELD(header->major), &literal->major) &&
               tar_number(FIELD(header->minor), &literal->minor);
}

static bool has_usual_type(const struct tar_reader *reader)
{
        const char type = reader->header.type;

        return !reader->passed_rare_header &&
               (type == '0' ? S_ISREG(reader->entry.mode) : type == '\0' || (type >= '1' && type <= '6'));
}

const char *tar_get_literal(const struct tar_reader *reader, struct tar_literal *ret)
{
        const struct tar_header *header = &reader->header;
        const struct tar_entry *entry = &reader->entry;
        const struct pax *pax = &reader->pax;
        struct tar_literal literal = {
                .link = reader->long_link.size > 0 ? reader->long_link.data
                                                   : pax->values[PAX_LINKPATH] ?: reader->link,
                .n_xattrs = entry->n_xattrs,
        };
        int64_t size = 0;

        if (entry->sparse || pax->values[PAX_SPARSE_NAME])
                return "is a sparse file";
        if (!has_usual_type(reader))
                return "has a rare type of header";

        if (!get_number(reader, FIELD(header->size), PAX_SIZE, &size) ||
            !get_number(reader, FIELD(header->uid), PAX_UID, &literal.uid) ||
            !get_number(reader, FIELD(header->gid), PAX_GID, &literal.gid) ||
            !tar_number(FIELD(header->mode), &literal.mode) || !get_later_fields(header, &literal) ||
            pax_get_time(pax, PAX_ATIME, &literal.atime) < 0 ||
            pax_get_time(pax, PAX_CTIME, &literal.ctime) < 0)
                return "has a malformed number in its header";
        if ((uint64_t) size != entry->size)
                return "has a size, but no content";

        /* Those that stand for ACLs in text come last. */
        for (size_t i = ELEMENTSOF(pax->acls); i > 0; i--)
                if (literal.n_xattrs > 0 &&
                    entry->xattrs[literal.n_xattrs - 1].value == pax->acls[i - 1].data)
                        literal.n_xattrs--;

        *ret = literal;
        return NULL;
}
