/* SPDX-License-Identifier: Apache-2.0 */
/* Building strings, some of them secret. Results are for free(). */
#pragma once

#include "common/cleanup.h"

int string_format(char **ret, const char *format, ...) _printf_(2, 3);

/* Replaces `*string`, which may be NULL, by a copy of `text`; by NULL if that is NULL or empty. */
int string_replace(char **string, const char *text);

/* Overwrites a string before freeing it, so that it does not linger for a core dump to find. */
void secret_freep(char **secret);
#define _cleanup_secret_ _cleanup_(secret_freep)

/* Overwrites each occurrence of `secret`, which may be NULL, with asterisks. */
void secret_mask(char *text, const char *secret);

/* base64_format() and base64_parse(), for strings. */
int base64_encode(const char *text, char **ret);
int base64_decode(const char *text, char **ret);
