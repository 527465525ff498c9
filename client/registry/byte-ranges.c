/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/byte-ranges.h"

#include <inttypes.h>
#include <string.h>

#include "base/decimal.h"
#include "base/error.h"

#define PART_HEADER_MAX 16384

size_t byte_ranges_format(const struct byte_range *ranges, size_t n_ranges, uint64_t from, uint64_t gap,
                          size_t n_max, struct buffer *text, uint64_t *ret_end)
{
        size_t n = 0;

        for (size_t i = 0; i < n_ranges && n < n_max; i++, n++) {
                const uint64_t start = i == 0 ? from : ranges[i].start;

                while (i + 1 < n_ranges && ranges[i + 1].start - ranges[i].end <= gap)
                        i++;
                *ret_end = ranges[i].end;
                (void) buffer_printf(text, "%s%" PRIu64 "-%" PRIu64, n == 0 ? "bytes=" : ",", start,
                                     *ret_end - 1);
        }
        return n;
}

int byte_range_parse(const char *text, uint64_t size, struct byte_range *ret)
{
        uint64_t first = 0, last = 0, total = size;

        text = text && strncasecmp(text, "bytes ", 6) == 0 ? text + 6 : NULL;
        text = decimal_read(decimal_read(text, '-', &first), '/', &last);
        if (!text || (strcmp(text, "*") != 0 && !decimal_read(text, '\0', &total)) || first > last)
                return error_set(-EPROTO, "a part has no valid Content-Range");
        if (total != size || last >= size)
                return error_set(-EPROTO, "a part is not of a blob of %" PRIu64 " bytes", size);

        *ret = (struct byte_range){ first, last + 1 };
        return 0;
}

/* Each part says how long it is, so the boundary is just another line. */
int part_header_read(struct part_header *header, struct source *body, uint64_t size, struct byte_range *ret)
{
        static const char name[] = "content-range:";

        while (header->size < PART_HEADER_MAX) {
                const char *value = header->line + strlen(name);
                char c;
                int r = (int) body->read(body, &c, 1);

                if (r <= 0)
                        return r;

                header->size++;
                if (c != '\n') {
                        if (c != '\r' && header->line_length + 1 < sizeof(header->line))
                                header->line[header->line_length++] = c;
                        continue;
                }

                header->line[header->line_length] = '\0';
                if (TAKE_VALUE(header->line_length, 0) == 0 && header->range.end > 0) {
                        *ret = header->range;
                        *header = (struct part_header){ 0 };
                        return 1;
                }
                if (strncasecmp(header->line, name, strlen(name)) == 0) {
                        r = byte_range_parse(value + strspn(value, " \t"), size, &header->range);
                        if (r < 0)
                                return r;
                }
        }
        return error_set(-EPROTO, "a part has no valid Content-Range");
}
