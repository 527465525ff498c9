/* SPDX-License-Identifier: Apache-2.0 */
/* A queue of bytes. All zeros is an empty one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct buffer {
        uint8_t *allocation;
        size_t capacity;
        size_t start;
        size_t size;
};

static inline uint8_t *buffer_data(const struct buffer *buffer)
{
        return buffer->allocation ? buffer->allocation + buffer->start : NULL;
}

/* Adds `size` bytes, at least one, for the caller to fill. Returns NULL if there is no memory. */
uint8_t *buffer_extend(struct buffer *buffer, size_t size);

int buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_consume(struct buffer *buffer, size_t size);
void buffer_clear(struct buffer *buffer);
