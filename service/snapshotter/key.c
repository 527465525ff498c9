/* SPDX-License-Identifier: Apache-2.0 */
#include "key.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Whether a control character or a noncharacter begins here. */
static bool is_forbidden(const uint8_t *c)
{
        if (c[0] < ' ' || c[0] == 0x7f)
                return true;
        if (c[0] == 0xc2)
                return c[1] < 0xa0;
        if (c[0] == 0xef)
                return (c[1] == 0xb7 && c[2] >= 0x90 && c[2] < 0xb0) || (c[1] == 0xbf && c[2] >= 0xbe);
        return c[0] >= 0xf0 && (c[1] & 0x0f) == 0x0f && c[2] == 0xbf && c[3] >= 0xbe;
}

static bool needs_escape(const char *key)
{
        for (const char *c = key; *c; c++)
                if (is_forbidden((const uint8_t *) c))
                        return true;

        return key[0] == '%' || strncmp(key, "sha256:", strlen("sha256:")) == 0;
}

int key_to_name(const char *key, char name[KEY_SIZE])
{
        bool escaped = needs_escape(key);
        size_t length = 0;

        if (!key[0])
                return -EINVAL;

        if (escaped)
                name[length++] = '%';
        for (const uint8_t *c = (const uint8_t *) key; *c; c++) {
                if (escaped && (*c < ' ' || *c >= 0x7f || *c == '%'))
                        length += (size_t) snprintf(name + length, KEY_SIZE - length, "%%%02X", *c);
                else
                        name[length++] = (char) *c;

                if (length >= KEY_SIZE)
                        return -ENAMETOOLONG;
        }

        name[length] = '\0';
        return 0;
}

void key_from_name(const char *name, char key[KEY_SIZE])
{
        bool escaped = name[0] == '%';
        size_t length = 0;

        for (const char *c = name + escaped; *c && length < KEY_SIZE - 1; c++)
                if (escaped && c[0] == '%' && isxdigit((uint8_t) c[1]) && isxdigit((uint8_t) c[2])) {
                        key[length++] = (char) strtoul((char[]){ c[1], c[2], '\0' }, NULL, 16);
                        c += 2;
                } else {
                        key[length++] = *c;
                }

        key[length] = '\0';
}

/* With --userns-remap, Docker adds the ids of the containers' root to its namespace. */
bool key_is_from_docker(const char *key)
{
        return fnmatch("moby/*", key, 0) == 0 || fnmatch("moby-[0-9]*", key, 0) == 0;
}

bool key_is_for_unpacking(const char *key)
{
        return fnmatch("*/*/extract-*", key, 0) == 0;
}
