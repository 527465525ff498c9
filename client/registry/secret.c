/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/secret.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/base64.h"
#include "base/error.h"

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
        char *result = malloc(BASE64_LENGTH(strlen(text)) + 1);

        if (!result)
                return error_oom();

        base64_format(text, strlen(text), result);
        *ret = result;
        return 0;
}

int base64_decode(const char *text, char **ret)
{
        _cleanup_secret_ char *result = calloc(1, strlen(text) + 1);

        if (!result)
                return error_oom();
        if (base64_parse(text, strlen(text), result) < 0)
                return -EINVAL;

        *ret = TAKE_PTR(result);
        return 0;
}
