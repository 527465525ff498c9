/* SPDX-License-Identifier: Apache-2.0 */
/* Making a volume's ext4. libext2fs does it in this process, where mke2fs would be a child of the program's.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* The inodes that ext4 reserves, and `work`. */
#define EXT4_OWN_INODES 11

struct ext4_options {
        uint64_t room; /* bytes that can be written; the filesystem's own tables come on top */
        bool journal;
        struct stat upper; /* the mode, owner and time of `fs` */
};

/* Says why, if libext2fs cannot be loaded. */
int ext4_check(void);

/* Fills an empty file, which stays sparse. */
int ext4_write(int fd, const struct ext4_options *format);
