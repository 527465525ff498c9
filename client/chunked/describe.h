/* SPDX-License-Identifier: Apache-2.0 */
/* The JSON with which a table and a tar-split describe a tar. Each function appends to `text`. */
#pragma once

#include "base/digest.h"
#include "common/buffer.h"
#include "tar/reader.h"

/* Of a file that is not empty. */
struct chunked_content {
        struct digest digest;
        uint64_t crc;
        uint64_t offset, end; /* in the blob */
};

/* Returns NULL, or why the others cannot describe this entry, in the manner of tar_get_literal(). */
const char *describe_obstacle(const struct tar_entry *entry, const struct tar_literal *literal);

void describe_table_entry(struct buffer *text, const struct tar_entry *entry,
                          const struct tar_literal *literal, const struct chunked_content *content);

/* Lines of the tar-split: for the bytes between two files' contents, and for an entry. */
void describe_split_framing(struct buffer *text, const struct buffer *framing, uint64_t position);
void describe_split_entry(struct buffer *text, const struct tar_entry *entry,
                          const struct chunked_content *content, uint64_t position);
