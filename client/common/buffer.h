/* SPDX-License-Identifier: Apache-2.0 */
/* Bytes that grow at their end. A lack of memory is remembered, so that a run of appends needs one check. */
#pragma once

#include <stdbool.h>

#include "common/cleanup.h"

struct buffer {
        char *data;
        size_t size;
        size_t capacity;
        size_t consumed; /* bytes of the allocation that lie before `data` */
        bool failed;
};

/* Adds `size` bytes for the caller to fill, and a NUL that does not count. NULL without memory. */
void *buffer_extend(struct buffer *buffer, size_t size);

bool buffer_append(struct buffer *buffer, const void *data, size_t size);
bool buffer_printf(struct buffer *buffer, const char *format, ...) _printf_(2, 3);

/* Drops bytes from its start. From then on, only buffer_free() can free it. */
void buffer_consume(struct buffer *buffer, size_t size);

void buffer_free(struct buffer *buffer);
