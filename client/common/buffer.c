/* SPDX-License-Identifier: Apache-2.0 */
#include "common/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

static void reclaim_consumed(struct buffer *buffer)
{
        buffer->data = memmove(buffer->data - buffer->consumed, buffer->data, buffer->size);
        buffer->capacity += TAKE_VALUE(buffer->consumed, 0);
}

void *buffer_extend(struct buffer *buffer, size_t size)
{
        const size_t needed = buffer->size + size + 1;

        if (buffer->consumed > 0 && (buffer->size == 0 || needed > buffer->capacity))
                reclaim_consumed(buffer);

        if (!buffer->data || needed > buffer->capacity) {
                const size_t capacity = MAX(needed, 2 * buffer->capacity + 64);
                char *data = realloc(buffer->data, capacity);

                if (!data) {
                        buffer->failed = true;
                        return NULL;
                }
                buffer->data = data;
                buffer->capacity = capacity;
        }

        buffer->size += size;
        buffer->data[buffer->size] = '\0';
        return buffer->data + buffer->size - size;
}

bool buffer_append(struct buffer *buffer, const void *data, size_t size)
{
        void *space = buffer_extend(buffer, size);

        if (space && size > 0)
                memcpy(space, data, size);
        return space;
}

bool buffer_printf(struct buffer *buffer, const char *format, ...)
{
        _cleanup_free_ char *text = NULL;
        va_list arguments;
        int length;

        va_start(arguments, format);
        length = vasprintf(&text, format, arguments);
        va_end(arguments);

        if (length < 0) {
                text = NULL;
                buffer->failed = true;
                return false;
        }
        return buffer_append(buffer, text, length);
}

void buffer_consume(struct buffer *buffer, size_t size)
{
        if (size == 0)
                return;

        buffer->data += size;
        buffer->size -= size;
        buffer->capacity -= size;
        buffer->consumed += size;
}

void buffer_free(struct buffer *buffer)
{
        if (buffer->data)
                free(buffer->data - buffer->consumed);
        *buffer = (struct buffer){ 0 };
}
