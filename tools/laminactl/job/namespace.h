/* SPDX-License-Identifier: Apache-2.0 */
/* Functions that give an int return 0, or say why not and return EXIT_FAILURE. */
#pragma once

#include <lamina.h>
#include <stdbool.h>

/* From now on the host's mounts and unmounts still arrive, but this process's do not leave. */
int enter_private_mounts(void);

/* When that was. Before then, the namespace's number may have been another's. */
uint64_t private_mounts_since_usec(void);

/* The same if this process may, and in silence. */
void try_private_mounts(void);

/* Makes a directory the root, and gives it a /proc and a small /dev. */
int enter_root(const char *path);

/* Shows a mount on the new directory `path` too, and takes both away again. */
int attach_tree(lamina_mountpoint *mountpoint, const char *path);
/* A new directory with a tmpfs on it, which detach_tree() takes away with all that is mounted in it. */
int attach_scratch(const char *path);
void detach_tree(const char *path);

/* Whether `mkdir -p path` would make something for a process whose root is `tree`. */
bool tree_lacks(const char *tree, const char *path);

/* These three return a descriptor or a negative errno, and say nothing. Paths resolve as if the tree were
 * `/`. */
int tree_open(int tree_fd, const char *path, int flags);
int tree_make_directory(int tree_fd, const char *path); /* as mkdir -p */
int mountpoint_copy(lamina_mountpoint *mountpoint);     /* a detached one */

/* Whether it came from the service as a descriptor, and has no place in this namespace. */
bool mountpoint_is_loose(const lamina_mountpoint *mountpoint);
