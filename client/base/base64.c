/* SPDX-License-Identifier: Apache-2.0 */
#include "base/base64.h"

#include <errno.h>
#include <stdint.h>

#define IGNORED 65

/* A digit's value plus one. */
/* clang-format off */
static const uint8_t values[256] = {
        ['\t'] = IGNORED, ['\n'] = IGNORED, ['\r'] = IGNORED, [' '] = IGNORED, ['='] = IGNORED,
        ['A'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26,
        ['a'] = 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50,
                51, 52,
        ['0'] = 53, 54, 55, 56, 57, 58, 59, 60, 61, 62,
        ['+'] = 63, ['-'] = 63, ['/'] = 64, ['_'] = 64,
};
/* clang-format on */

void base64_format(const void *data, size_t size, char *buffer)
{
        static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
        const uint8_t *bytes = data;

        for (size_t i = 0; i < size; i += 3, buffer += 4) {
                const size_t left = size - i;
                const uint32_t bits =
                        bytes[i] << 16 | (left > 1 ? bytes[i + 1] << 8 : 0) | (left > 2 ? bytes[i + 2] : 0);

                buffer[0] = alphabet[bits >> 18];
                buffer[1] = alphabet[bits >> 12 & 63];
                buffer[2] = (char) (left > 1 ? alphabet[bits >> 6 & 63] : '=');
                buffer[3] = (char) (left > 2 ? alphabet[bits & 63] : '=');
        }
        *buffer = '\0';
}

/* Takes four digits at a time, for as long as nothing else is among them. Returns how many it took. */
static size_t parse_groups(const uint8_t *text, size_t length, uint8_t *out)
{
        size_t i = 0;

        for (; i + 4 <= length; i += 4, out += 3) {
                const uint32_t a = values[text[i]] - 1U, b = values[text[i + 1]] - 1U,
                               c = values[text[i + 2]] - 1U, d = values[text[i + 3]] - 1U;
                const uint32_t bits = a << 18 | b << 12 | c << 6 | d;

                if ((a | b | c | d) > 63)
                        break;
                out[0] = (uint8_t) (bits >> 16);
                out[1] = (uint8_t) (bits >> 8);
                out[2] = (uint8_t) bits;
        }
        return i;
}

ssize_t base64_parse(const char *text, size_t length, void *buffer)
{
        const size_t grouped = parse_groups((const uint8_t *) text, length, buffer);
        uint8_t *out = (uint8_t *) buffer + grouped / 4 * 3;
        unsigned n_bits = 0;
        uint32_t bits = 0;

        for (size_t i = grouped; i < length; i++) {
                const unsigned value = values[(uint8_t) text[i]];

                if (value == IGNORED)
                        continue;
                if (value == 0)
                        return -EINVAL;

                bits = bits << 6 | (value - 1);
                n_bits += 6;
                if (n_bits >= 8) {
                        n_bits -= 8;
                        *out++ = (uint8_t) (bits >> n_bits);
                }
        }
        return out - (uint8_t *) buffer;
}
