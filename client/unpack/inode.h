/* SPDX-License-Identifier: Apache-2.0 */
/* Reading what a file on disk is, in a tar's terms, and overlayfs's markers on it. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "common/buffer.h"
#include "tar/tar.h"

#define FD_PATH_SIZE (sizeof("/proc/thread-self/fd/") + 11 + 1 + NAME_MAX)

struct inode {
        struct stat st;
        struct tar_entry entry; /* with no path; xattrs are sorted, and without overlayfs's and SELinux's */
        bool indirect;          /* overlayfs takes its content from another path or layer */
        bool nested;            /* it has a marker of an overlayfs that was mounted on top of ours */
        char redirect[48];      /* where a stub's content is, from the store's data/; else empty */
        char link[PATH_MAX];
        struct buffer names, values, xattrs;
};

/* Opens a path below `dir_fd` with O_PATH, through no symlink, and a last symlink as itself. No message. */
int inode_open(int dir_fd, const char *path);

/* Fills `inode`, which starts as zeros and may be reused, from any descriptor. */
int inode_read(int fd, bool user_xattr, struct inode *inode);
void inode_free(struct inode *inode);

/* Makes it a file with the status in `inode->st`, and with no target or attributes. */
void inode_reset(struct inode *inode);

/* Reads the symlink `name` in `dir_fd`, or with "" the one that the O_PATH descriptor holds. */
int inode_read_link(int dir_fd, const char *name, char buffer[static PATH_MAX]);

/* Opens for reading the very file that an O_PATH descriptor holds, whatever has its name by now. */
int inode_reopen(int fd);

/* Calls `visit` with each name in the directory that `fd` holds, until it fails. */
int inode_list(int fd, int (*visit)(void *userdata, const char *name), void *userdata);

/*
 * Finds a file's next run of data at or after `extent`'s end, and before `size`. Returns 0 if there is
 * none.
 */
int inode_next_extent(int fd, uint64_t size, struct tar_extent *extent);

/* A name for the calls that refuse O_PATH descriptors: of `fd` itself, or of `name` in it if not NULL. */
const char *fd_path(int fd, const char *name, char buffer[static FD_PATH_SIZE]);

bool is_whiteout(const struct stat *st);

/* Whether overlayfs reserves the name. It leaves user.overlay.* alone unless it has its markers there. */
bool is_overlay_xattr(const char *name, bool user_xattr);

/* A label is the host's business, and no part of a layer. */
bool is_host_xattr(const char *name);

const char *opaque_xattr(bool user_xattr);

/* Returns 1 for a directory that hides the ones below it. */
int inode_is_opaque(int fd, bool user_xattr);

/* The parts of a fingerprint, which is their sum. docs/reassembly.md defines them. */
uint32_t fingerprint_status(const struct tar_entry *entry, bool with_owner);
uint32_t fingerprint_xattr(const struct tar_xattr *xattr);
uint32_t fingerprint_directory(uint64_t n_children, bool opaque);
