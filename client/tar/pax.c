/* SPDX-License-Identifier: Apache-2.0 */
#include "tar/pax.h"

#include <linux/xattr.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "tar/acl.h"

static const char *const key_names[PAX_KEYS] = {
        [PAX_PATH] = "path",
        [PAX_LINKPATH] = "linkpath",
        [PAX_SIZE] = "size",
        [PAX_UID] = "uid",
        [PAX_GID] = "gid",
        [PAX_MTIME] = "mtime",
        [PAX_ATIME] = "atime",
        [PAX_CTIME] = "ctime",
        [PAX_SPARSE_MAJOR] = "GNU.sparse.major",
        [PAX_SPARSE_NAME] = "GNU.sparse.name",
        [PAX_SPARSE_SIZE] = "GNU.sparse.size",
        [PAX_SPARSE_REAL_SIZE] = "GNU.sparse.realsize",
        [PAX_SPARSE_BLOCKS] = "GNU.sparse.numblocks",
        [PAX_SPARSE_MAP] = "GNU.sparse.map",
        [PAX_ACL_ACCESS] = "SCHILY.acl.access",
        [PAX_ACL_DEFAULT] = "SCHILY.acl.default",
        [PAX_ACL_NFS4] = "SCHILY.acl.ace",
        [PAX_FILE_FLAGS] = "SCHILY.fflags",
};

static bool is_digit(char c)
{
        return c >= '0' && c <= '9';
}

const char *pax_decimal(const char *text, int64_t *ret)
{
        int64_t value = 0;

        if (!is_digit(*text))
                return NULL;

        for (; is_digit(*text); text++)
                if (__builtin_mul_overflow(value, 10, &value) ||
                    __builtin_add_overflow(value, *text - '0', &value))
                        return NULL;

        *ret = value;
        return text;
}

static int add_record(struct pax *pax, const char *key, const char *value, size_t size)
{
        const struct tar_xattr xattr = { text_after(key, PAX_XATTR), value, size };

        if (xattr.name) {
                if (pax->xattrs.size / sizeof(xattr) == TAR_XATTRS_MAX)
                        return error_set(-EBADMSG, "it has more than %d extended attributes", TAR_XATTRS_MAX);
                return buffer_append(&pax->xattrs, &xattr, sizeof(xattr)) ? 0 : error_oom();
        }

        if (text_after(key, "LIBARCHIVE.xattr."))
                pax->encoded_xattr = key;

        if (strcmp(key, "GNU.sparse.offset") == 0 || strcmp(key, "GNU.sparse.numbytes") == 0) {
                if (!buffer_printf(&pax->sparse_map, "%s,", value))
                        return error_oom();
                pax->values[PAX_SPARSE_MAP] = pax->sparse_map.data;
                return 0;
        }

        for (size_t i = 0; i < PAX_KEYS; i++) {
                if (strcmp(key, key_names[i]) != 0)
                        continue;
                if (strlen(value) != size)
                        return error_set(-EBADMSG, "its PAX record \"%s\" holds a NUL byte", key);
                pax->values[i] = size > 0 ? value : NULL;
        }
        return 0;
}

static void note_unusable(struct pax *pax, const char *key, const char *reason)
{
        pax->unusable = key;
        pax->unusable_reason = reason;
}

/* Where a tar has both forms the xattr counts, since it has numbers where the text may have names. */
static int add_acl(struct pax *pax, enum pax_key key, const char *name, struct buffer *value)
{
        const struct tar_xattr *xattrs = (const void *) pax->xattrs.data;
        int r;

        if (!pax->values[key])
                return 0;
        for (size_t i = 0; i < pax->xattrs.size / sizeof(*xattrs); i++)
                if (strcmp(xattrs[i].name, name) == 0)
                        return 0;

        r = acl_encode(pax->values[key], value);
        if (r == -ENOMEM)
                return error_oom();
        if (r < 0)
                note_unusable(pax, key_names[key],
                              r == -ESRCH ? "it gives a user or group by name, without the number"
                                          : "it is malformed");

        /* With no more than three entries it only repeats the mode. */
        if (r <= (key == PAX_ACL_ACCESS ? 3 : 0))
                return 0;
        return buffer_append(&pax->xattrs, &(struct tar_xattr){ name, value->data, value->size },
                             sizeof(*xattrs))
                       ? 0
                       : error_oom();
}

static int add_other_attributes(struct pax *pax)
{
        /* Since version 3.3, libarchive writes each xattr in both forms. */
        if (pax->encoded_xattr && pax->xattrs.size == 0)
                note_unusable(pax, pax->encoded_xattr, "only the SCHILY.xattr form is read");
        if (pax->values[PAX_ACL_NFS4])
                note_unusable(pax, key_names[PAX_ACL_NFS4], "it is not a POSIX ACL");
        if (pax->values[PAX_FILE_FLAGS])
                note_unusable(pax, key_names[PAX_FILE_FLAGS], "layers have no file flags");

        return add_acl(pax, PAX_ACL_ACCESS, XATTR_NAME_POSIX_ACL_ACCESS, &pax->acls[0])
                       ?: add_acl(pax, PAX_ACL_DEFAULT, XATTR_NAME_POSIX_ACL_DEFAULT, &pax->acls[1]);
}

/* A record is "LENGTH KEY=VALUE\n", where LENGTH counts all of it and VALUE may hold any bytes. */
int pax_parse(struct pax *pax)
{
        for (size_t done = 0; done < pax->text.size;) {
                char *record = pax->text.data + done, *equals, *newline;
                const char *space;
                int64_t length;
                int r;

                space = pax_decimal(record, &length);
                if (!space || *space != ' ' || length < space - record + 4 ||
                    (uint64_t) length > pax->text.size - done)
                        return error_set(-EBADMSG, "a PAX record has a wrong length");

                newline = record + length - 1;
                equals = memchr(space, '=', newline - space);
                if (!equals || *newline != '\n' || memchr(space, '\0', equals - space))
                        return error_set(-EBADMSG, "a PAX record is malformed");

                *equals = *newline = '\0';
                r = add_record(pax, space + 1, equals + 1, newline - equals - 1);
                if (r < 0)
                        return r;
                done += length;
        }
        return add_other_attributes(pax);
}

void pax_clear(struct pax *pax)
{
        memset((void *) pax->values, 0, sizeof(pax->values));
        pax->text.size = pax->xattrs.size = pax->sparse_map.size = 0;
        pax->encoded_xattr = pax->unusable = NULL;
}

void pax_free(struct pax *pax)
{
        buffer_free(&pax->text);
        buffer_free(&pax->xattrs);
        buffer_free(&pax->sparse_map);
        buffer_free(&pax->acls[0]);
        buffer_free(&pax->acls[1]);
}

static int not_a_number(enum pax_key key)
{
        return error_set(-EBADMSG, "its PAX record \"%s\" is not a number", key_names[key]);
}

int pax_get_number(const struct pax *pax, enum pax_key key, int64_t *value)
{
        const char *text = pax->values[key], *rest;
        const bool negative = text && *text == '-' && (key == PAX_UID || key == PAX_GID);

        rest = text ? pax_decimal(text + negative, value) : "";
        if (!rest || *rest != '\0')
                return not_a_number(key);
        if (negative)
                *value = -*value;
        return 0;
}

int pax_get_time(const struct pax *pax, enum pax_key key, struct timespec *value)
{
        const char *text = pax->values[key];
        long nanoseconds = 0;
        int64_t seconds;
        bool negative;

        if (!text)
                return 0;

        negative = *text == '-';
        text = pax_decimal(text + negative, &seconds);
        if (text && *text == '.') {
                text++;
                for (long unit = 100000000; is_digit(*text); text++, unit /= 10)
                        nanoseconds += unit * (*text - '0');
        }
        if (!text || *text != '\0')
                return not_a_number(key);

        if (negative && nanoseconds > 0)
                *value = (struct timespec){ -seconds - 1, 1000000000 - nanoseconds };
        else
                *value = (struct timespec){ negative ? -seconds : seconds, nanoseconds };
        return 0;
}
