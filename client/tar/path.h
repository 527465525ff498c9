/* SPDX-License-Identifier: Apache-2.0 */
/* Paths inside a layer, as text. */
#pragma once

#include <limits.h>
#include <stddef.h>

/* In a tar, a name with this prefix hides the rest of the name in the layers below. */
#define WHITEOUT_PREFIX ".wh."
#define WHITEOUT_OPAQUE ".wh..wh..opq"

/*
 * Drops ".", ".." and idle slashes without looking at any file, which leaves "" for the root. Refuses a
 * relative path that climbs out; above an absolute path's root is the root.
 */
int path_clean(const char *path, char buffer[static PATH_MAX]);

/*
 * Follows a symlink in a clean path, as if the layer were the root. The link is the path's first `length`
 * bytes, and `name` of the directory `dir_fd`, or that descriptor itself for "". `n_followed` bounds loops.
 */
int path_follow(char path[static PATH_MAX], size_t length, int dir_fd, const char *name,
                unsigned *n_followed);
