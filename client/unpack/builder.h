/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Making a tree's nodes on disk. Every call works on one name in a directory that was opened below the
 * layer's root through no symlink, and follows no symlink itself, so nothing outside can be reached.
 * Directories stay private and plain until the layer is finished, so that their children inherit nothing.
 *
 * For the shared form, the same calls fill a metadata image instead; see shared-tree.h.
 */
#pragma once

#include "base/error.h"
#include "unpack/nodes.h"
#include "unpack/omissions.h"
#include "unpack/unpack.h"

struct inode;

struct builder {
        struct unpack_options options;
        int layer_fd; /* borrowed */
        int root_fd;
        struct shared_tree *shared; /* NULL for the directory form */
        uid_t uid;                  /* whose new files are */
        gid_t gid;
        bool no_umask; /* this thread's umask is known to be 0 */

        const struct node *open_directory;
        int open_directory_fd;

        uint64_t n_files; /* that have a number */
        uint64_t size, inodes;
        uint64_t disk_size, block_size;
        struct omissions xattrs, devices;
};

/* Makes the root. The builder can be freed whatever the result. */
int builder_init(struct builder *builder, int layer_fd, const struct unpack_options *options);
void builder_free(struct builder *builder);

/* Makes a directory, and those above it, unless they exist. */
int builder_make_directory(struct builder *builder, struct node *node);

/* The same, and lends a descriptor of it until the builder is next used. */
int builder_open_directory(struct builder *builder, struct node *node);
void builder_forget_directory(struct builder *builder);

int builder_read_link(struct builder *builder, struct node *symlink, char buffer[static PATH_MAX]);

/*
 * A regular file is first added to the tree, with the directories above it, and gets a number unless it is
 * empty. Creating it changes nothing in the tree, and returns a descriptor to fill, and then to give to
 * builder_set_attributes(). In the shared form it is not created: its content goes to the data files.
 */
int builder_add_file(struct builder *builder, struct node *node, const struct tar_entry *entry);
int builder_create_file(struct builder *builder, const struct node *node, const struct tar_entry *entry);

/* A symlink, a device or a FIFO. A device that may not be made here becomes NODE_OMITTED. */
int builder_make_special(struct builder *builder, struct node *node, const struct tar_entry *entry);

int builder_make_link(struct builder *builder, struct node *node, struct node *target);
int builder_make_whiteout(struct builder *builder, struct node *node);

/* Copies a file of any type but a directory. A regular file's content is behind the O_PATH descriptor `fd`.
 */
int builder_make_copy(struct builder *builder, struct node *node, const struct inode *inode, int fd);

/* Takes a node and all below it off the disk, and keeps the content that the record refers to. */
int builder_remove(struct builder *builder, struct node *top);

/*
 * Gives a node the entry's owner, mode, xattrs and times, and notes its fingerprint. `fd` is the file or
 * directory itself, and for other types the directory that holds it.
 */
int builder_set_attributes(struct builder *builder, struct node *node, const struct tar_entry *entry, int fd);

/*
 * Adds what a finished file takes to `disk_size`: `name` in the directory `fd`, or with "" `fd` itself.
 * Small files are counted by builder_blocks() instead, which spares most files a system call.
 */
void builder_count(struct builder *builder, int fd, const char *name);
uint64_t builder_blocks(const struct builder *builder, uint64_t size);

/* Calls the warning callback, once for each kind of omission. */
void builder_warn(const struct builder *builder);
