/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Turning a layer tar into a directory that overlayfs can stack, and back. Knows nothing of the store.
 *
 * A layer's directory holds the tree in `fs`, and in `tar` the reassembly record: all that the tar had
 * beside its files' contents. In the shared form, a metadata image and data files
 * stand for the tree. Failures set the error message; the caller deletes what is left.
 */
#pragma once

#include <stdbool.h>

#include "base/digest.h"
#include "base/stream.h"
#include "records/format.h"

struct data_files;
struct tar_input;

struct unpack_options {
        bool user_xattr;    /* overlayfs's markers are user.overlay.*, not trusted.overlay.* */
        bool squash_owners; /* an owner that this user namespace does not map becomes root */
        bool will_flush;    /* the caller flushes afterwards, so starting writeback early pays */
        uint64_t max_size;  /* of the unpacked files; 0 for no limit */

        /* For the shared form: where the files' contents go, and the id under which mounts will find them. */
        struct data_files *data_files;
        uint64_t shared_as;

        /*
         * Called on the caller's thread, at least every 200 ms, with the bytes read from the source. A
         * negative result ends the unpacking with that result. Both may be NULL.
         */
        int (*progress)(void *userdata, uint64_t done);
        void (*warning)(void *userdata, const char *message);

        /*
         * Called on the thread that writes, before it takes each next `size` bytes of the tar. It may block,
         * while `progress` goes on. A negative result ends the unpacking. May be NULL.
         */
        int (*make_room)(void *userdata, uint64_t size);
        void *userdata;
};

/* The trees below a layer, the topmost first, as paths from `dir_fd`: directories, and files SHARED_METADATA.
 */
struct lower_trees {
        int dir_fd;
        const char *const *paths;
        size_t n_paths;
};

struct unpack_result {
        struct digest diff_id;
        uint64_t tar_size;  /* uncompressed */
        uint64_t size;      /* of its regular files, each inode once */
        uint64_t disk_size; /* of all that is in its directory, in allocated bytes */
        uint64_t inodes;
        bool opaque_root; /* nothing below it shows, so a mount's stack ends here */
};

struct unpack;

/*
 * Reads `source` to its end, whatever its compression, into the empty directory `dir_fd`. Needs no parent,
 * so that an image's layers can unpack at once.
 */
int unpack_run(int dir_fd, struct source *source, const struct unpack_options *options, struct unpack **ret);

/*
 * The same for the shared form of a tar whose `n_files` files have only been promised to the data files:
 * `input` lacks their content. The result has no DiffID, and its record no checksums.
 */
int unpack_outline(int dir_fd, struct tar_input *input, uint64_t n_files,
                   const struct unpack_options *options, struct unpack **ret);

const struct digest *unpack_diff_id(const struct unpack *unpack);

/* Does all that depends on the layers below: unlisted directories, hardlinks to them, idle whiteouts. */
int unpack_finish(struct unpack *unpack, const struct lower_trees *lowers, struct unpack_result *ret);

void unpack_freep(struct unpack **unpack);

/* Writes the very bytes that were unpacked into `dir_fd`, uncompressed. */
int reassemble(int dir_fd, struct sink *sink);

/* Gives -EBADMSG, and names the place, unless the directory still holds the layer `diff_id`. */
int reassemble_verify(int dir_fd, const struct digest *diff_id, bool user_xattr);

/* The same two for the shared form, whose data files are in `data_fd`. They do not read the image. */
int reassemble_shared(int dir_fd, int data_fd, struct sink *sink);
int reassemble_verify_shared(int dir_fd, int data_fd, const struct digest *diff_id);
