/* SPDX-License-Identifier: Apache-2.0 */
#include "common/jansson-library.h"

#include <string.h>

#include "common/cleanup.h"

LAZY_LIBRARY(jansson_library, "libjansson.so.4", JSON_FUNCTIONS)

json_t *json_load_text(const void *text, size_t size, size_t flags, json_error_t *error)
{
        static const char byte_order_mark[3] = { '\xef', '\xbb', '\xbf' };
        size_t skip = 0;

        if (size >= sizeof(byte_order_mark) && memcmp(text, byte_order_mark, sizeof(byte_order_mark)) == 0)
                skip = sizeof(byte_order_mark);
        return sym_json_loadb((const char *) text + skip, size - skip, flags | JSON_ALLOW_NUL, error);
}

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
