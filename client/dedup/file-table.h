/* SPDX-License-Identifier: Apache-2.0 */
/* What is known of each of a layer's data files without opening it. File N is at index N - 1. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct file_row {
        uint64_t key; /* the first 8 bytes of its SHA-256, as a big-endian number */
        uint64_t size;
        uint64_t bytes; /* that it takes on the disk */
};

int file_table_write(int dir_fd, const char *path, const struct file_row *rows, size_t n_rows);

/* The result is for free(). Damage gives -EBADMSG. */
int file_table_read(int dir_fd, const char *path, struct file_row **ret, size_t *ret_n);
