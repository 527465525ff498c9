/* SPDX-License-Identifier: Apache-2.0 */
/* Functions that give an int return 0, or say why not and return EXIT_FAILURE. */
#pragma once

#include <stdbool.h>

/* From now on the host's mounts and unmounts still arrive, but this process's do not leave. */
int enter_private_mounts(void);

/* Makes a directory the root, and gives it a /proc and a small /dev. */
int enter_root(const char *path);

/* Puts a detached mount on the new directory `path`, and takes both away again. */
int attach_tree(int fd, const char *path);
void detach_tree(const char *path);

/* Whether `mkdir -p path` would make something for a process whose root is `tree`. */
bool tree_lacks(const char *tree, const char *path);
