/* SPDX-License-Identifier: Apache-2.0 */
#include "tar/pax.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"

static const char *const key_names[PAX_KEYS] = {
        [PAX_PATH] = "path",
        [PAX_LINKPATH] = "linkpath",
        [PAX_SIZE] = "size",
        [PAX_UID] = "uid",
        [PAX_GID] = "gid",
        [PAX_MTIME] = "mtime",
        [PAX_ATIME] = "atime",
        [PAX_SPARSE_MAJOR] = "GNU.sparse.major",
        [PAX_SPARSE_NAME] = "GNU.sparse.name",
        [PAX_SPARSE_SIZE] = "GNU.sparse.size",
        [PAX_SPARSE_REAL_SIZE] = "GNU.sparse.realsize",
        [PAX_SPARSE_BLOCKS] = "GNU.sparse.numblocks",
        [PAX_SPARSE_MAP] = "GNU.sparse.map",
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
        return 0;
}

void pax_clear(struct pax *pax)
{
        memset((void *) pax->values, 0, sizeof(pax->values));
        pax->text.size = pax->xattrs.size = pax->sparse_map.size = 0;
}

void pax_free(struct pax *pax)
{
        buffer_free(&pax->text);
        buffer_free(&pax->xattrs);
        buffer_free(&pax->sparse_map);
}

static int not_a_number(enum pax_key key)
{
        return error_set(-EBADMSG, "its PAX record \"%s\" is not a number", key_names[key]);
}

int pax_get_number(const struct pax *pax, enum pax_key key, int64_t *value)
{
        const char *rest = pax->values[key] ? pax_decimal(pax->values[key], value) : "";

        return rest && *rest == '\0' ? 0 : not_a_number(key);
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
