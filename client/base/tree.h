/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Work on whole directory trees, of any depth and with a bounded number of descriptors. No symlink is
 * followed and no mount is entered, whatever happens to the tree meanwhile. These set no error message.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct tree_usage {
        uint64_t size;   /* allocated bytes */
        uint64_t inodes; /* each counted once */
};

/* About what writing it takes, with a block for each file's metadata and tail. */
static inline uint64_t tree_disk_bytes(const struct tree_usage *usage)
{
        return usage->size + usage->inodes * 4096;
}

/* Deletes `name`, if it exists. Gives -EAGAIN after `budget` entries, and can be called again. */
int tree_remove(int dir_fd, const char *name, uint64_t budget);

int tree_measure(int dir_fd, const char *name, struct tree_usage *ret);

/* Whether one syncfs(), which waits for others' data too, beats an fsync() for each file of such a tree. */
bool tree_prefers_syncfs(const struct tree_usage *usage);

/*
 * Makes the tree `dir_fd`, which takes about `usage`, and its own entry durable, without waiting for much
 * that others have written. A descriptor that is older than the writes makes the report of errors certain.
 */
int tree_flush(int dir_fd, const struct tree_usage *usage);
