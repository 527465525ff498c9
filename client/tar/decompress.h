/* SPDX-License-Identifier: Apache-2.0 */
/* Reading a stream that may be compressed with gzip, zstd, lz4, xz or bzip2, as told by its content. */
#pragma once

#include <stdint.h>

#include "base/stream.h"

struct decompressor;

/* Reads nothing yet. `input` must outlive the result. */
int decompressor_new(struct source *input, struct decompressor **ret);

/* Gives the uncompressed bytes; those of any other input unchanged. Damage and cuts give -EBADMSG. */
struct source *decompressor_source(struct decompressor *decompressor);

/* The bytes read from the input so far. Any thread may ask. */
uint64_t decompressor_consumed(const struct decompressor *decompressor);

void decompressor_freep(struct decompressor **decompressor);

/* The name of the compression that a stream's first bytes show, such as "gzip", or NULL. Give 512 or all. */
const char *compression_detect(const void *start, size_t size);
