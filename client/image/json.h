/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Jansson, loaded when first needed. Call json_library_load() or json_parse() first, then use `sym_NAME`.
 * Jansson's json_is_* macros and json_incref() need no library; its other inline functions do.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/lazy.h"

#define JSON_FUNCTIONS(X)                                                                                    \
        X(json_array)                                                                                        \
        X(json_array_append_new)                                                                             \
        X(json_array_get)                                                                                    \
        X(json_array_remove)                                                                                 \
        X(json_array_size)                                                                                   \
        X(json_deep_copy)                                                                                    \
        X(json_delete)                                                                                       \
        X(json_dumpb)                                                                                        \
        X(json_false)                                                                                        \
        X(json_integer)                                                                                      \
        X(json_integer_value)                                                                                \
        X(json_loadb)                                                                                        \
        X(json_object)                                                                                       \
        X(json_object_del)                                                                                   \
        X(json_object_get)                                                                                   \
        X(json_object_iter)                                                                                  \
        X(json_object_iter_key)                                                                              \
        X(json_object_iter_next)                                                                             \
        X(json_object_iter_value)                                                                            \
        X(json_object_set_new)                                                                               \
        X(json_pack)                                                                                         \
        X(json_string)                                                                                       \
        X(json_string_length)                                                                                \
        X(json_string_value)                                                                                 \
        X(json_true)

JSON_FUNCTIONS(LAZY_DECLARE)

int json_library_load(void);

/* Drops a reference. Accepts NULL. */
void json_unref(json_t *value);
void json_unrefp(json_t **value);
#define _cleanup_json_ __attribute__((cleanup(json_unrefp)))

/*
 * Parses UTF-8 JSON, after a byte order mark if there is one. Gives -EBADMSG with the line and column but
 * none of the text, which may be a secret; the caller says which document it was.
 */
int json_parse(const void *text, size_t size, json_t **ret);

/* Compact text with keys in the order of insertion, and a NUL, for free(). `ret_size` may be NULL. */
int json_format(const json_t *value, char **ret, size_t *ret_size);

/*
 * A member, or NULL if it is missing or null or `object` is no object. An exact key wins, else case is
 * ignored, as by Go's decoder, which is what defines most of these formats in practice.
 */
json_t *json_member(const json_t *object, const char *key);

/* A string without NULs inside, else NULL. */
const char *json_text(const json_t *value);
const char *json_member_text(const json_t *object, const char *key);

/* These take over `value` whatever the result. It may be NULL, from a constructor that failed. */
int json_put(json_t *object, const char *key, json_t *value);
int json_append(json_t *array, json_t *value);
