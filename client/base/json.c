/* SPDX-License-Identifier: Apache-2.0 */
#include "base/json.h"

#include <string.h>

#include "base/error.h"
#include "base/library.h"

int json_library_load(void)
{
        return library_load(&jansson_library);
}

static int parse_error(const json_error_t *error)
{
        const char *quote = strstr(error->text, " near ");
        size_t length = quote ? (size_t) (quote - error->text) : strlen(error->text);

        if (json_error_code(error) == json_error_out_of_memory)
                return error_oom();
        return error_set(-EBADMSG, "not valid JSON at line %d, column %d: %.*s", error->line, error->column,
                         (int) length, error->text);
}

int json_parse(const void *text, size_t size, json_t **ret)
{
        json_error_t error;
        json_t *value;
        int r;

        r = json_library_load();
        if (r < 0)
                return r;

        value = json_load_text(text, size, 0, &error);
        if (!value)
                return parse_error(&error);

        *ret = value;
        return 0;
}

int json_format(const json_t *value, char **ret, size_t *ret_size)
{
        size_t size = sym_json_dumpb(value, NULL, 0, JSON_COMPACT);
        _cleanup_free_ char *text = malloc(size + 1);

        if (size == 0 || !text || sym_json_dumpb(value, text, size, JSON_COMPACT) != size)
                return error_oom();

        text[size] = '\0';
        *ret = TAKE_PTR(text);
        if (ret_size)
                *ret_size = size;
        return 0;
}

int json_put(json_t *object, const char *key, json_t *value)
{
        return sym_json_object_set_new(object, key, value) < 0 ? error_oom() : 0;
}

int json_append(json_t *array, json_t *value)
{
        return sym_json_array_append_new(array, value) < 0 ? error_oom() : 0;
}
