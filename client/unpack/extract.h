/* SPDX-License-Identifier: Apache-2.0 */
/* The state that an unpacking's two halves share: extract.c needs no parent, and finish.c does the rest. */
#pragma once

#include "tar/reader.h"
#include "unpack/builder.h"
#include "unpack/early-flush.h"
#include "unpack/reassembly-record.h"

/* A directory's attributes, kept until its last child has been made. */
struct listed_directory {
        struct timespec mtime, atime;
        mode_t mode;
        uint32_t uid, gid;
        uint32_t n_xattrs;
        struct tar_xattr xattrs[];
};

/* A whiteout whose path a symlink of the layer leads to a directory that the layer lacks. */
struct linked_whiteout {
        struct linked_whiteout *next;
        struct node *link; /* the first symlink on the way */
        struct node *target;
        bool opaque;
};

struct unpack {
        int layer_fd;
        struct builder builder;
        struct nodes tree;
        struct nodes lower_targets; /* the paths in the layers below that hardlinks name */
        struct reassembly_writer *record;
        struct linked_whiteout *linked_whiteouts;
        struct early_flush early_flush;
        bool is_outline; /* the input has no file's content */
        struct digest diff_id;
        uint64_t tar_size;
        uint64_t source_size;
};

/* Reads the whole tar into the tree and the record. */
int extract(struct unpack *unpack, struct tar_input *input);

/* Calls the progress callback, and sets the message if that ends the work. */
int unpack_report(const struct unpack *unpack);
