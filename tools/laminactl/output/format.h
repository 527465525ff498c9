/* SPDX-License-Identifier: Apache-2.0 */
/* Numbers as people read them. Each FORMAT_ macro gives a string that lasts to the end of its block. */
#pragma once

#include <stdint.h>

#define FORMAT_MAX 40

const char *format_size(char *buffer, uint64_t bytes);           /* "1.5 GiB" */
const char *format_duration(char *buffer, uint64_t usec);        /* "250 ms", "3 h" */
const char *format_age(char *buffer, uint64_t epoch_usec);       /* "3 h ago"; "-" for 0 */
const char *format_timestamp(char *buffer, uint64_t epoch_usec); /* RFC 3339, in UTC */

/* Cuts a digest, also one that ends a path, to its first 12 digits. Any other text stays as it is. */
const char *format_short(char *buffer, const char *text);

#define FORMAT_SIZE(bytes) format_size((char[FORMAT_MAX]){}, bytes)
#define FORMAT_DURATION(usec) format_duration((char[FORMAT_MAX]){}, usec)
#define FORMAT_AGE(epoch_usec) format_age((char[FORMAT_MAX]){}, epoch_usec)
#define FORMAT_TIMESTAMP(epoch_usec) format_timestamp((char[FORMAT_MAX]){}, epoch_usec)
#define FORMAT_SHORT(text) format_short((char[FORMAT_MAX]){}, text)
