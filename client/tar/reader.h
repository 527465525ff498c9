/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reading a tar without copying its content, and accounting for each of its bytes: a byte is either handed
 * out as content or written to the framing sink. Where the formats leave room, an archive means what it means
 * to Go's archive/tar, since that is what made and tested most layers.
 *
 * libarchive would not do: it does not hand out the framing, which a byte-exact export needs.
 */
#pragma once

#include "base/stream.h"
#include "tar/tar.h"

struct tar_input {
        /* Lends the next bytes until the next call. Returns their number, or 0 at the end. */
        ssize_t (*next)(struct tar_input *input, const void **ret);
};

struct tar_reader;

int tar_reader_new(struct tar_input *input, struct sink *framing, struct tar_reader **ret);
void tar_reader_freep(struct tar_reader **reader);

/*
 * Returns 1 and an entry that is valid until the next call, or 0 once all the input has been read. Content
 * that was not read counts as framing. Damage gives -EBADMSG, and a message with the offset.
 */
int tar_next(struct tar_reader *reader, const struct tar_entry **ret);

/*
 * Lends the next piece of the entry's content, with its offset in the file. Returns its size, 0 at the
 * end.
 */
ssize_t tar_read(struct tar_reader *reader, const void **ret, uint64_t *ret_offset);

/*
 * For an input that lacks the entry's content: goes past it as if it had been read. False if the input has
 * already lent bytes from beyond the header, or if the file is sparse.
 */
bool tar_skip_absent(struct tar_reader *reader);

/* What an entry's headers say, where a struct tar_entry has less, or has it put right. */
struct tar_literal {
        const char *link; /* whatever the type */
        int64_t mode, uid, gid, major, minor;
        struct timespec atime, ctime; /* 0 if not stated */
        size_t n_xattrs;              /* this many of the entry's first ones are stated as such */
};

/* Returns NULL, or why the entry means something else to podman, as in "is a sparse file". */
const char *tar_get_literal(const struct tar_reader *reader, struct tar_literal *ret);

uint64_t tar_position(const struct tar_reader *reader);
