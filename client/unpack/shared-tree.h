/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The builder's other back end, for the shared form: nodes go into a metadata image, and the content of files
 * into data files. Which nodes there are is decided as for a directory, by the same code.
 *
 * Which attributes and devices can be had, and what an ACL does to a mode, is for the kernel and the store's
 * filesystem to say. So an entry that has any is first made for real, in the builder's root, and the image
 * gets what that became. Both forms then show the same, give the same warnings, and can be copied up.
 */
#pragma once

#include <sys/stat.h>

#include "unpack/builder.h"

int shared_tree_new(struct builder *builder, struct shared_tree **ret);
void shared_tree_freep(struct shared_tree **pointer);

static inline bool shared_tree_must_try(const struct tar_entry *entry)
{
        return entry->n_xattrs > 0 || S_ISCHR(entry->mode) || S_ISBLK(entry->mode);
}

/* Adds anything but a directory. `tried` says that the builder's root has it, and takes it from there. */
int shared_tree_add(struct builder *builder, struct node *node, const struct tar_entry *entry, bool tried);

int shared_tree_link(struct builder *builder, struct node *node, const struct node *target);
int shared_tree_remove(struct builder *builder, const struct node *node);
int shared_tree_read_link(const struct builder *builder, const struct node *symlink,
                          char buffer[static PATH_MAX]);

/* Gives a file that has been added the content behind the O_PATH descriptor `fd`. */
int shared_tree_copy(struct builder *builder, const struct node *node, int fd, uint64_t size);

/* After all directories below it. The root completes the image. */
int shared_tree_close_directory(struct builder *builder, struct node *node, const struct tar_entry *entry,
                                bool opaque);

/* Completes the data files, and sets the builder's disk size. */
int shared_tree_finish(struct builder *builder);
