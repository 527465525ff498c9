/* SPDX-License-Identifier: Apache-2.0 */
#include "quoted.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

/* Returns -1 if there are too few digits. */
static int64_t read_number(const char **in, int base, int n_digits)
{
        static const char digits[] = "0123456789abcdef";
        int64_t value = 0;

        for (; n_digits > 0; n_digits--, (*in)++) {
                const char *digit = memchr(digits, tolower((unsigned char) **in), (size_t) base);

                if (!digit)
                        return -1;
                value = value * base + (digit - digits);
        }
        return value;
}

static void write_utf8(char **out, uint32_t code)
{
        static const uint8_t leads[] = { 0x00, 0xc0, 0xe0, 0xf0 };
        int n_more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

        *(*out)++ = (char) (leads[n_more] | code >> 6 * n_more);
        while (n_more-- > 0)
                *(*out)++ = (char) (0x80 | (code >> 6 * n_more & 0x3f));
}

static const char *read_escape(const char **in, char **out, char quote)
{
        static const char letters[] = "abfnrtv", controls[] = "\a\b\f\n\r\t\v";
        const char kind = **in, *letter = kind ? strchr(letters, kind) : NULL;
        int is_code_point = kind == 'u' || kind == 'U';
        int64_t value;

        if (letter || kind == quote || kind == '\\') {
                value = (unsigned char) (letter ? controls[letter - letters] : kind);
                (*in)++;
        } else if (is_code_point || kind == 'x') {
                (*in)++;
                value = read_number(in, 16, kind == 'x' ? 2 : kind == 'u' ? 4 : 8);
        } else {
                value = read_number(in, 8, 3);
        }

        if (value <= 0 || value > (is_code_point ? 0x10ffff : 0xff))
                return "invalid escape sequence";

        if (is_code_point)
                write_utf8(out, (uint32_t) value);
        else
                *(*out)++ = (char) value;
        return NULL;
}

const char *quoted_read(const char **in, char **out)
{
        const char quote = *(*in)++;

        while (**in != quote) {
                const char *reason;

                if (**in == '\0' || **in == '\n')
                        return "the closing quote is missing";
                if (**in != '\\') {
                        *(*out)++ = *(*in)++;
                        continue;
                }

                (*in)++;
                reason = read_escape(in, out, quote);
                if (reason)
                        return reason;
        }

        (*in)++;
        return NULL;
}
