/* SPDX-License-Identifier: Apache-2.0 */
/* Decompressing one run of zstd frames after another from a source, each of a known size and digest. */
#pragma once

#include "base/digest.h"
#include "base/stream.h"

struct frame_run {
        uint64_t compressed, size;
        struct digest digest;
        bool digest_of_frames; /* as for the table and the tar-split; a file's is that of its content */
};

struct frame_reader;

int frame_reader_new(struct source *input, struct frame_reader **ret);
void frame_reader_freep(struct frame_reader **reader);

/*
 * For the input's next bytes, once the run before has ended. The source never gives more than the run's size,
 * and fails with -EBADMSG, in place of ending, unless both sizes and the digest were right.
 */
int frame_reader_begin(struct frame_reader *reader, const struct frame_run *run);
struct source *frame_reader_source(struct frame_reader *reader);
