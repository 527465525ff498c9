/* SPDX-License-Identifier: Apache-2.0 */
#include "base/text.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* Returns the length of the character at `text`, or 0 if it is malformed or a noncharacter. */
static size_t decode(const char *text, uint32_t *ret)
{
        static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
        const unsigned char *bytes = (const unsigned char *) text;
        uint32_t point = bytes[0];
        size_t length;

        if (point < 0x80) {
                *ret = point;
                return 1;
        }
        if (point < 0xc0 || point > 0xf4)
                return 0;

        length = point < 0xe0 ? 2 : point < 0xf0 ? 3 : 4;
        point &= 0x7fU >> length;
        for (size_t i = 1; i < length; i++) {
                if ((bytes[i] & 0xc0) != 0x80)
                        return 0;
                point = point << 6 | (bytes[i] & 0x3f);
        }

        if (point < smallest[length] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
                return 0;
        if ((point >= 0xfdd0 && point <= 0xfdef) || (point & 0xfffe) == 0xfffe)
                return 0;

        *ret = point;
        return length;
}

static bool is_control(uint32_t point)
{
        return point < 0x20 || (point >= 0x7f && point <= 0x9f);
}

static bool check(const char *text, bool allow_controls)
{
        while (*text) {
                uint32_t point;
                size_t length = decode(text, &point);

                if (length == 0 || (!allow_controls && is_control(point)))
                        return false;
                text += length;
        }
        return true;
}

bool text_is_utf8(const char *text)
{
        return check(text, true);
}

bool text_is_plain(const char *text)
{
        return check(text, false);
}

size_t text_escape(char *buffer, size_t size, const char *text)
{
        size_t used = 0;

        while (*text) {
                uint32_t point;
                size_t length = decode(text, &point);
                bool plain = length > 0 && !is_control(point);

                if (used + (plain ? length : 4) >= size)
                        break;

                if (plain) {
                        memcpy(buffer + used, text, length);
                        used += length;
                        text += length;
                } else {
                        (void) snprintf(buffer + used, 5, "\\x%02x", (unsigned char) *text++);
                        used += 4;
                }
        }

        buffer[used] = '\0';
        return used;
}

void text_copy(char *buffer, size_t size, const char *text)
{
        size_t length = strnlen(text, size - 1);

        memcpy(buffer, text, length);
        buffer[length] = '\0';
}

const char *text_after(const char *text, const char *prefix)
{
        size_t length = strlen(prefix);

        return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}
