/* SPDX-License-Identifier: Apache-2.0 */
/* Reading a metadata image that Lamina wrote, without a mount. Damage gives -EBADMSG. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "tar/tar.h"

struct erofs_inode {
        struct stat st;                           /* `st_ino` is its nid, and `st_dev` is 0 */
        uint64_t xattrs, xattrs_end, first_block; /* offsets in the image */
        bool has_tail;
};

struct erofs_reader;

int erofs_reader_new(int dir_fd, const char *path, struct erofs_reader **ret);
void erofs_reader_freep(struct erofs_reader **reader);

/* Compares a whole image with its checksum. */
int erofs_verify(int dir_fd, const char *path);

/* Returns 1 if it has the clean path `path`, or "." for its root, else 0. Follows no symlink. */
int erofs_find(struct erofs_reader *reader, const char *path, struct erofs_inode *ret);

/* These call `visit` until it returns other than 0, and return that. It must not use the reader. */
int erofs_list(struct erofs_reader *reader, const struct erofs_inode *directory,
               int (*visit)(void *userdata, const char *name), void *userdata);

/* A stub's redirect is among them, but not its metacopy marker. */
int erofs_list_xattrs(struct erofs_reader *reader, const struct erofs_inode *inode,
                      int (*visit)(void *userdata, const struct tar_xattr *xattr), void *userdata);

int erofs_read_link(struct erofs_reader *reader, const struct erofs_inode *symlink,
                    char buffer[static PATH_MAX]);
