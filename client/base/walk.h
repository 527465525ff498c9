/* SPDX-License-Identifier: Apache-2.0 */
/* The traversal behind tree.h. Entries that vanish meanwhile are passed over. */
#pragma once

#define WALK_SKIP 1

struct walker {
        /* Each entry, with its DT_ type. For a directory, WALK_SKIP keeps the walk out of it. */
        int (*visit)(struct walker *walker, int dir_fd, const char *name, unsigned type);

        /* Each directory that was entered, after its contents. May be NULL. */
        int (*leave)(struct walker *walker, int dir_fd, const char *name);
};

/* Walks the directory `name` and leaves it, but does not visit it. */
int walk(int dir_fd, const char *name, struct walker *walker);
