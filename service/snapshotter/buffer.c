/* SPDX-License-Identifier: Apache-2.0 */
#include "buffer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

uint8_t *buffer_extend(struct buffer *buffer, size_t size)
{
        size_t needed = buffer->size + size;

        if (buffer->start > 0 && buffer->start + needed > buffer->capacity) {
                memmove(buffer->allocation, buffer_data(buffer), buffer->size);
                buffer->start = 0;
        }
        if (needed > buffer->capacity) {
                uint8_t *grown = reallocarray(buffer->allocation, 2, needed);

                if (!grown)
                        return NULL;
                buffer->allocation = grown;
                buffer->capacity = 2 * needed;
        }

        buffer->size = needed;
        return buffer->allocation + buffer->start + needed - size;
}

int buffer_append(struct buffer *buffer, const void *data, size_t size)
{
        uint8_t *end;

        if (size == 0)
                return 0;

        end = buffer_extend(buffer, size);
        if (!end)
                return -ENOMEM;

        memcpy(end, data, size);
        return 0;
}

void buffer_consume(struct buffer *buffer, size_t size)
{
        buffer->size -= size;
        buffer->start = buffer->size == 0 ? 0 : buffer->start + size;
}

void buffer_clear(struct buffer *buffer)
{
        free(buffer->allocation);
        *buffer = (struct buffer){};
}
