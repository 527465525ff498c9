/* SPDX-License-Identifier: Apache-2.0 */
/* The text of HTTP's ranges (RFC 9110, section 14): asking for them, and finding them in an answer. */
#pragma once

#include "base/stream.h"
#include "common/buffer.h"

struct byte_range {
        uint64_t start, end;
};

/*
 * Appends the value of a Range header for the first of `ranges`, from byte `from` on. It joins those that are
 * at most `gap` bytes apart, and names at most `n_max`. Returns how many it names, and where the last ends.
 */
size_t byte_ranges_format(const struct byte_range *ranges, size_t n_ranges, uint64_t from, uint64_t gap,
                          size_t n_max, struct buffer *text, uint64_t *ret_end);

/* Reads the value of a Content-Range header. -EPROTO unless it is a part of a blob of `size` bytes. */
int byte_range_parse(const char *text, uint64_t size, struct byte_range *ret);

/* What stands between two parts of a multipart/byteranges body. Starts zeroed. */
struct part_header {
        struct byte_range range;
        size_t size, line_length;
        char line[128];
};

/* Returns 1 at the first byte of the next part, or 0 at the end. After -EAGAIN it goes on where it was. */
int part_header_read(struct part_header *header, struct source *body, uint64_t size, struct byte_range *ret);
