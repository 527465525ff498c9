/* SPDX-License-Identifier: Apache-2.0 */
/* Base64. libcrypto's decoder takes one alphabet, and wants the padding that people's auth files often lack.
 */
#pragma once

#include <sys/types.h>

#define BASE64_LENGTH(size) (((size) + 2) / 3 * 4)

/* Writes BASE64_LENGTH(`size`) characters and a NUL. */
void base64_format(const void *data, size_t size, char *buffer);

/*
 * Writes at most 3/4 of `length` bytes, and returns their number. `buffer` may be `text`. Accepts either
 * alphabet, line breaks and missing padding. Gives -EINVAL, with no message, for all else.
 */
ssize_t base64_parse(const char *text, size_t length, void *buffer);
