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

/* The number of dots in a name that is "", "." or "..", else -1. */
int path_dots(const char *name, size_t length);

/*
 * Makes `path` a symlink's target, followed by `rest`, which is the end of `path`. The result is not clean:
 * what a ".." in it means depends on the symlinks before it. `n_followed` starts at 0.
 */
int path_follow(char path[static PATH_MAX], const char *rest, const char *target, unsigned *n_followed);
