/* SPDX-License-Identifier: Apache-2.0 */
/* Whole reads and writes, and opening paths that must stay inside a tree. These set no error message. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

int write_all(int fd, const void *data, size_t size);
int pwrite_all(int fd, const void *data, size_t size, uint64_t offset);

/* Writing back starts early from this size on. Smaller files are cheaper to leave to the one flush. */
#define WRITEBACK_MIN (64 << 10)

#define HOLE_UNIT (16 << 10) /* the shortest aligned run of zeros that becomes a hole */

bool is_zeros(const void *data, size_t size);

/* Writes all but the aligned runs of zeros, and moves `*end` to where the written data ends. */
int pwrite_sparsely(int fd, const void *data, size_t size, uint64_t offset, uint64_t *end);

/* Returns fewer than `size` bytes only at the end of the file. */
ssize_t pread_all(int fd, void *buffer, size_t size, uint64_t offset);

/* Reads a whole regular file, and puts a NUL after it. -EFBIG past `max_size`. `ret_size` may be NULL. */
int file_read(int dir_fd, const char *path, size_t max_size, char **ret, size_t *ret_size);

/* Writes a private file and flushes it, but not its directory. */
int file_write_flushed(int dir_fd, const char *path, const void *data, size_t size);

int directory_flush(int dir_fd, const char *path);

/* Whether a new directory in this one may need directory_drop_inherited(). */
bool directory_passes_on(int fd);

/* Takes from a directory the ACLs, the group and the setgid bit that it got from its parent, and would pass
 * on. */
int directory_drop_inherited(int dir_fd, const char *path, mode_t mode);

/* openat2(2) with O_CLOEXEC. Returns a descriptor. */
int open_resolved(int dir_fd, const char *path, int flags, mode_t mode, uint64_t resolve);

/* Opens a directory below `dir_fd`, through no symlink and no mount. Returns a descriptor. */
int directory_open(int dir_fd, const char *path);
