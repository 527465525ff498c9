/* SPDX-License-Identifier: Apache-2.0 */
#include "base/text.h"

#include <string.h>

#include "common/utf8.h"

static bool check(const char *text, bool allow_controls)
{
        while (*text) {
                uint32_t point;
                size_t length = utf8_decode(text, &point);

                if (length == 0 || point_is_noncharacter(point) ||
                    (!allow_controls && point_is_control(point)))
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
