/* SPDX-License-Identifier: Apache-2.0 */
#include "common/utf8.h"

#include <stdio.h>
#include <string.h>

size_t utf8_decode(const char *text, uint32_t *ret)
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

        *ret = point;
        return length;
}

size_t utf8_escape(char *buffer, size_t size, const char *text)
{
        size_t used = 0;

        while (*text) {
                uint32_t point;
                size_t length = utf8_decode(text, &point);
                bool plain = length > 0 && !point_is_control(point) && !point_is_noncharacter(point);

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
