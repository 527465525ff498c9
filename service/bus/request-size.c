/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/request-size.h"

#include <stdbool.h>
#include <string.h>

/* The most that a number takes with its padding, or that a length and a NUL add to a text. */
#define VALUE_SIZE 16

/* Steps over the next value, or into it if it has others inside. */
static int step(sd_bus_message *message, char type, const char *contents, struct request_size *size,
                unsigned *depth)
{
        union {
                const char *text;
                uint64_t number;
        } value;
        int r;

        if (type == SD_BUS_TYPE_ARRAY && strchr("ynqiuxtd", contents[0])) {
                size_t n = 0;

                r = sd_bus_message_read_array(message, contents[0], &(const void *){ NULL }, &n);
                size->bytes += n;
                return r;
        }
        if (contents) {
                ++*depth;
                size->bytes += type == SD_BUS_TYPE_VARIANT ? strlen(contents) : 0;
                return sd_bus_message_enter_container(message, type, contents);
        }

        r = sd_bus_message_read_basic(message, type, &value);
        if (r > 0 && strchr("sog", type))
                size->bytes += strlen(value.text);
        size->n_fds += type == SD_BUS_TYPE_UNIX_FD;
        return r;
}

int request_measure(sd_bus_message *message, uint64_t max_bytes, struct request_size *ret)
{
        struct request_size size = { .bytes = strlen(sd_bus_message_get_path(message)) };
        int r = sd_bus_message_rewind(message, true);

        for (unsigned depth = 0; r >= 0 && size.bytes <= max_bytes;) {
                const char *contents = NULL;
                char type;

                r = sd_bus_message_peek_type(message, &type, &contents);
                if (r > 0) {
                        size.bytes += VALUE_SIZE;
                        r = step(message, type, contents, &size, &depth);
                } else if (r == 0 && depth-- > 0) {
                        r = sd_bus_message_exit_container(message);
                } else {
                        break;
                }
        }
        if (r >= 0)
                r = sd_bus_message_rewind(message, true);
        if (r < 0)
                return r;

        *ret = size;
        return 0;
}
