/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/secret.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

int string_format(char **ret, const char *format, ...)
{
        va_list arguments;
        char *text;
        int n;

        va_start(arguments, format);
        n = vasprintf(&text, format, arguments);
        va_end(arguments);
        if (n < 0)
                return error_oom();

        *ret = text;
        return 0;
}

int string_replace(char **string, const char *text)
{
        char *copy = NULL;

        if (text && *text) {
                copy = strdup(text);
                if (!copy)
                        return error_oom();
        }

        secret_freep(string);
        *string = copy;
        return 0;
}

void secret_freep(char **secret)
{
        if (*secret)
                explicit_bzero(*secret, strlen(*secret));
        free(*secret);
        *secret = NULL;
}

void secret_mask(char *text, const char *secret)
{
        size_t length = secret ? strlen(secret) : 0;

        if (length == 0)
                return;
        for (char *found = strstr(text, secret); found; found = strstr(found + length, secret))
                memset(found, '*', length);
}

int base64_encode(const char *text, char **ret)
{
        char *result = malloc(strlen(text) / 3 * 4 + 5), *out = result;
        unsigned n_bits = 0;
        uint32_t bits = 0;

        if (!result)
                return error_oom();

        for (; *text; text++) {
                bits = bits << 8 | (uint8_t) *text;
                for (n_bits += 8; n_bits >= 6; n_bits -= 6)
                        *out++ = alphabet[bits >> (n_bits - 6) & 63];
        }
        if (n_bits > 0)
                *out++ = alphabet[bits << (6 - n_bits) & 63];
        while ((out - result) % 4 != 0)
                *out++ = '=';

        *out = '\0';
        *ret = result;
        return 0;
}

int base64_decode(const char *text, char **ret)
{
        _cleanup_secret_ char *result = calloc(1, strlen(text) + 1);
        unsigned n_bits = 0;
        uint32_t bits = 0;
        size_t size = 0;

        if (!result)
                return error_oom();

        for (; *text; text++) {
                const char *digit = strchr(alphabet, *text == '-' ? '+' : *text == '_' ? '/' : *text);

                if (strchr("= \t\r\n", *text))
                        continue;
                if (!digit)
                        return -EINVAL;

                bits = bits << 6 | (uint32_t) (digit - alphabet);
                n_bits += 6;
                if (n_bits >= 8) {
                        n_bits -= 8;
                        result[size++] = (char) (bits >> n_bits);
                }
        }

        *ret = TAKE_PTR(result);
        return 0;
}
