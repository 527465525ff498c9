/* SPDX-License-Identifier: Apache-2.0 */
/* Small ustar archives in memory. Paths and link targets have fewer than 100 bytes. */
#pragma once

/* Returns a descriptor, which the caller closes. */
int tar_begin(void);

void tar_add_directory(int fd, const char *path);
void tar_add_file(int fd, const char *path, const char *text);
void tar_add_symlink(int fd, const char *path, const char *target);

/* Writes the trailer and rewinds. */
void tar_end(int fd);
