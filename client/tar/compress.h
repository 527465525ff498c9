/* SPDX-License-Identifier: Apache-2.0 */
/* Writing a compressed stream. It carries no name and no time. */
#pragma once

#include "base/stream.h"

enum compression {
        COMPRESSION_NONE, /* only gathers small writes into large ones */
        COMPRESSION_GZIP,
        COMPRESSION_ZSTD,
};

struct compressor;

/* `output` must outlive the result. The bytes that reach it do not depend on how the writes were split. */
int compressor_new(enum compression compression, struct sink *output, struct compressor **ret);

struct sink *compressor_sink(struct compressor *compressor);

/* Writes what is held back, and the end of the stream. With zstd, more may follow, as a new frame. */
int compressor_finish(struct compressor *compressor);

void compressor_freep(struct compressor **compressor);
