/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Listing an upper directory with one stat() for each file, which is all that an unchanged file costs a
 * checkpoint. The tree may change meanwhile, and cannot lead the scan out of itself.
 */
#pragma once

#include <limits.h>

#include "base/stream.h"
#include "checkpoint/stamps.h"
#include "common/buffer.h"

struct scanned {
        struct stamp path;
        struct stamp stamp; /* taken before a file is read, or a directory listed */
        uint64_t inode;
        uint32_t name; /* where it starts in `names` */
        uint32_t parent;
        uint32_t first_child, n_children; /* in order of their names */
        uint16_t path_length;
        uint16_t depth;
        uint16_t mode;
        bool whiteout : 1;
        bool linked : 1; /* it has several names */
        bool empty : 1;
        bool doubted : 1; /* it could change and keep its stamp */
        bool stale : 1;   /* it has changed since it got its stamp */
        bool gone : 1;

        /* For delta.c. */
        bool examined : 1;
        bool excluded : 1;
        bool wanted : 1;
};

/* Starts zeroed. The root is the first of `files`, and each directory comes before what is in it. */
struct scan {
        struct scanned *files;
        size_t n, capacity;
        struct buffer names;
};

/* `root_fd` may be O_PATH. `pulse` gets empty writes, from several threads, and ends the scan by failing one.
 */
int scan_run(struct scan *scan, int root_fd, struct sink *pulse);
void scan_done(struct scan *scan);

/* Appends a name that is not among the children of `parent`. Moves `files`. */
int scan_add(struct scan *scan, size_t parent, const char *name, struct scanned **ret);

/* NULL if there is none. */
const struct scanned *scan_find_child(const struct scan *scan, size_t parent, const char *name);

/* "." for the root. */
const char *scan_path(const struct scan *scan, size_t index, char buffer[static PATH_MAX]);

static inline const char *scan_name(const struct scan *scan, const struct scanned *file)
{
        return scan->names.data + file->name;
}
