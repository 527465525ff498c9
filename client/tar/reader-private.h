/* SPDX-License-Identifier: Apache-2.0 */
/* What the tar reader's files share: the stream of blocks, a header's fields, and sparse maps. */
#pragma once

#include <string.h>

#include "base/error.h"
#include "tar/pax.h"
#include "tar/reader.h"

#define GNU_MAGIC "ustar  "
#define FIELD(field) (field), sizeof(field)

struct tar_reader {
        struct tar_input *input;
        struct sink *framing;
        const uint8_t *lent;
        size_t n_lent;
        uint64_t position;
        uint64_t header_position;

        bool passed_rare_header; /* one that Go's archive/tar takes for an entry */

        struct tar_header header;
        struct pax pax;
        struct buffer long_name, long_link, extents;
        char name[155 + 1 + 100 + 1], link[100 + 1];
        struct tar_entry entry;

        uint64_t unread; /* what the archive still holds of the entry */
        size_t padding;
        struct tar_extent extent; /* the rest of the one being read */
        size_t next_extent;
};

static inline bool tar_is_gnu(const struct tar_header *header)
{
        return memcmp(header->magic, GNU_MAGIC, sizeof(GNU_MAGIC)) == 0;
}

/* Reads more of a header into `copy`, and passes it on as framing. */
int tar_pass_header_data(struct tar_reader *reader, void *copy, uint64_t size);

/* As tar_number(), with a message that calls the field `what`. */
int tar_get_number(const char *field, size_t size, const char *what, int64_t *ret);

/* Fills the entry from the header and the extended headers before it. Sets its path even if it fails. */
int tar_parse_entry(struct tar_reader *reader);

/* Finds where a regular file's content goes, whether it is sparse or not. */
int tar_parse_sparse(struct tar_reader *reader);
