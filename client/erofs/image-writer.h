/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Writing a metadata image in one pass, in constant memory: each inode as it becomes known, a directory after
 * all that is in it, and the root last. The same calls always give the same bytes.
 */
#pragma once

#include "tar/tar.h"

/* One name in a directory. */
struct erofs_child {
        const char *name;
        uint32_t nid;
        uint32_t parent_field; /* of a directory: where its ".." is, in units of 4 bytes */
        mode_t mode;           /* only its type counts */
};

/* By name. For qsort(). */
int erofs_child_compare(const void *a, const void *b);

struct erofs_writer;

/* `fd` is an empty file, open for reading and writing, and stays the caller's. */
int erofs_writer_new(int fd, struct erofs_writer **ret);
void erofs_writer_freep(struct erofs_writer **writer);

/* Whether an image can have this attribute. */
bool erofs_holds_xattr(const struct tar_xattr *xattr);

/* Adds anything but a directory. A regular file that is not empty needs a `redirect` to its content. */
int erofs_add_inode(struct erofs_writer *writer, const struct tar_entry *entry, const char *redirect,
                    uint32_t *ret_nid);

/* An inode has one link until this says otherwise. */
int erofs_set_links(struct erofs_writer *writer, uint32_t nid, uint32_t n_links);

/*
 * Adds a directory, and fills all of `ret` but the name. `children` has room for two more, and is reordered.
 * Without `ret` it is the root, which completes the image.
 */
int erofs_add_directory(struct erofs_writer *writer, const struct tar_entry *entry,
                        struct erofs_child *children, size_t n_children, struct erofs_child *ret);
