/* SPDX-License-Identifier: Apache-2.0 */
/* Looking up paths in a stack of trees as overlayfs would, without a mount. */
#pragma once

#include <sys/stat.h>

#include "archive/unpack.h"

struct lowers;

/* `trees` must outlive the result. */
int lowers_new(const struct lower_trees *trees, bool user_xattr, struct lowers **ret);
void lowers_freep(struct lowers **lowers);

/*
 * Returns 1 if the stack shows the clean path `path`, or "." for its root, else 0. Follows no symlink. With
 * `ret_fd` it gives an O_PATH descriptor too. Quickest when one directory's paths are asked for together.
 */
int lowers_find(struct lowers *lowers, const char *path, struct stat *ret_st, int *ret_fd);

/*
 * Opens, with O_PATH, the directory that the tree `index` adds to the stack's directory `path`. Returns 0 if
 * it adds none.
 */
int lowers_open_directory(struct lowers *lowers, const char *path, size_t index, int *ret_fd);
