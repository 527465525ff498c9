/* SPDX-License-Identifier: Apache-2.0 */
/* Looking up paths in a stack of trees as overlayfs would, without a mount. A tree may have either form. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "erofs/image-reader.h"
#include "unpack/inode.h"
#include "unpack/unpack.h"

/* A file that was found. */
struct lower_file {
        int fd; /* O_PATH. In an image, negative, but for a stub's content once lowers_read() has run. */
        size_t tree;
        struct erofs_inode in_image;
};

static inline void lower_file_done(struct lower_file *file)
{
        closep(&file->fd);
}

#define LOWER_FILE(name) _cleanup_(lower_file_done) struct lower_file name = { .fd = -EBADF }

struct lowers;

/* `trees` must outlive the result. */
int lowers_new(const struct lower_trees *trees, bool user_xattr, struct lowers **ret);
void lowers_freep(struct lowers **lowers);

/*
 * Returns 1 if the stack shows the clean path `path`, or "." for its root, else 0. Follows no symlink.
 * `ret_file` may be NULL. Quickest when one directory's paths are asked for together.
 */
int lowers_find(struct lowers *lowers, const char *path, struct stat *ret_st, struct lower_file *ret_file);

/*
 * The same, as if the trees before `*index` lacked that one name. Leaves in `*index` the tree that has it or
 * its whiteout, or the number of trees.
 */
int lowers_find_from(struct lowers *lowers, size_t *index, const char *path, struct stat *ret_st,
                     struct lower_file *ret_file);

/*
 * Replaces a path by the clean one that it leads to, "" for the root, as if the stack were `/`. The last name
 * is followed only with `follow_last`. What the path leads to need not exist.
 */
int lowers_resolve(struct lowers *lowers, char path[static PATH_MAX], bool follow_last);

/* Fills `inode` as inode_read() does. A regular file's content is then in `file->fd`, unless it is empty. */
int lowers_read(struct lowers *lowers, struct lower_file *file, struct inode *inode);

/* Finds and reads in one, for those who need no content. Returns 1 or 0. */
int lowers_describe(struct lowers *lowers, const char *path, struct inode *inode);

/* Calls `visit` with the names in each tree that has a part in a directory: whiteouts and repeats too. */
int lowers_list(struct lowers *lowers, const char *path, int (*visit)(void *userdata, const char *name),
                void *userdata);

/* Returns 1 if a directory, or one above it, would hide the same one in a tree put under the stack. */
int lowers_hide_below(struct lowers *lowers, const char *path);
