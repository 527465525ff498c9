/* SPDX-License-Identifier: Apache-2.0 */
#include "image/json.h"

#include <string.h>

#include "base/error.h"

LAZY_LIBRARY(json_library_load, "libjansson.so.4", JSON_FUNCTIONS)

void json_unref(json_t *value)
{
        /* json_decref(), which would link json_delete() directly. */
        if (value && value->refcount != (size_t) -1 && JSON_INTERNAL_DECREF(value) == 0)
                sym_json_delete(value);
}

void json_unrefp(json_t **value)
{
        json_unref(TAKE_PTR(*value));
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
        static const char byte_order_mark[3] = { '\xef', '\xbb', '\xbf' };
        size_t skip = 0;
        json_error_t error;
        json_t *value;
        int r;

        r = json_library_load();
        if (r < 0)
                return r;

        if (size >= sizeof(byte_order_mark) && memcmp(text, byte_order_mark, sizeof(byte_order_mark)) == 0)
                skip = sizeof(byte_order_mark);

        value = sym_json_loadb((const char *) text + skip, size - skip, JSON_ALLOW_NUL, &error);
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

json_t *json_member(const json_t *object, const char *key)
{
        json_t *value = sym_json_object_get(object, key);

        for (void *member = sym_json_object_iter((json_t *) object); member && !value;
             member = sym_json_object_iter_next((json_t *) object, member))
                if (strcasecmp(sym_json_object_iter_key(member), key) == 0)
                        value = sym_json_object_iter_value(member);

        return json_is_null(value) ? NULL : value;
}

const char *json_text(const json_t *value)
{
        const char *text = sym_json_string_value(value);

        return text && strlen(text) == sym_json_string_length(value) ? text : NULL;
}

const char *json_member_text(const json_t *object, const char *key)
{
        return json_text(json_member(object, key));
}

int json_put(json_t *object, const char *key, json_t *value)
{
        return sym_json_object_set_new(object, key, value) < 0 ? error_oom() : 0;
}

int json_append(json_t *array, json_t *value)
{
        return sym_json_array_append_new(array, value) < 0 ? error_oom() : 0;
}
