/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What a zstd:chunked layer holds, as its table and its tar-split tell it: the whole tar but for the files'
 * content. All metadata comes from the tar's own headers, and only digests and offsets from the table, so the
 * two cannot disagree about the tree. Whether any of it is true, only the DiffID can show.
 */
#pragma once

#include "base/observer.h"
#include "chunked/format.h"
#include "common/buffer.h"
#include "tar/reader.h"

/* A regular file that is not empty. */
struct chunked_file {
        struct digest digest;
        uint64_t size;
        uint64_t position;   /* of its content in the tar */
        uint64_t start, end; /* of its frames in the blob */
        uint64_t crc;        /* CRC-64/ISO, as the tar-split states it, or 0 */
};

/* Never changes, so threads may share it. */
struct chunked_contents {
        /* One for each such entry of the tar, in that order, which is also theirs in the blob. */
        struct chunked_file *files;
        size_t n_files;
        uint64_t tar_size;
        struct buffer framing; /* packed; read it through a chunked_framing */
};

/*
 * `source` gives the compressed table and then the compressed tar-split. Both are checked against their
 * digests, and the framing is known to be a tar that tar_next() accepts, with no sparse file. Gives -EBADMSG
 * for damage, and -EFBIG past a limit.
 */
int chunked_contents_read(const struct chunked_place *place, struct source *source, struct observer *observer,
                          struct chunked_contents **ret);
void chunked_contents_freep(struct chunked_contents **contents);

/*
 * The tar without its files' content. A piece that it lends never spans the place of a file, so a tar_reader
 * on it calls tar_skip_absent() after each entry.
 */
struct chunked_framing {
        struct tar_input input;
        const char *next, *end;
        size_t zeros;
};

void chunked_framing_init(struct chunked_framing *framing, const struct chunked_contents *contents);
