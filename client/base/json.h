/* SPDX-License-Identifier: Apache-2.0 */
/* JSON documents, with error messages. Call json_library_load() or json_parse() before any `sym_NAME`. */
#pragma once

#include <stdbool.h>

#include "common/jansson-library.h"

int json_library_load(void);

/*
 * Parses UTF-8 JSON, after a byte order mark if there is one. Gives -EBADMSG with the line and column but
 * none of the text, which may be a secret; the caller says which document it was.
 */
int json_parse(const void *text, size_t size, json_t **ret);

/* Compact text with keys in the order of insertion, and a NUL, for free(). `ret_size` may be NULL. */
int json_format(const json_t *value, char **ret, size_t *ret_size);

/* These take over `value` whatever the result. It may be NULL, from a constructor that failed. */
int json_put(json_t *object, const char *key, json_t *value);
int json_append(json_t *array, json_t *value);
