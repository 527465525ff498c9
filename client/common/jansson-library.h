/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Jansson, loaded when first needed. Load `jansson_library` first, then use `sym_NAME`. Jansson's json_is_*
 * macros and json_incref() need no library; its other inline functions do.
 */
#pragma once

#include <jansson.h>

#include "common/lazy.h"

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

extern struct lazy_library jansson_library;

/* Drops a reference. Accepts NULL. */
void json_unref(json_t *value);
void json_unrefp(json_t **value);
#define _cleanup_json_ __attribute__((cleanup(json_unrefp)))

/* As json_loadb(), but passes over a byte order mark, and allows NULs in strings. */
json_t *json_load_text(const void *text, size_t size, size_t flags, json_error_t *error);

/*
 * A member, or NULL if it is missing or null or `object` is no object. An exact key wins, else case is
 * ignored, as by Go's decoder, which is what defines most of these formats in practice.
 */
json_t *json_member(const json_t *object, const char *key);

/* A string without NULs inside, else NULL. */
const char *json_text(const json_t *value);
const char *json_member_text(const json_t *object, const char *key);
