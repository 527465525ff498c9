/* SPDX-License-Identifier: Apache-2.0 */
/* What stat() cannot say of a file: whether it equals another, and whether it can change unseen. */
#pragma once

#include "base/stream.h"
#include "unpack/inode.h"

/* Whether a tar would describe `a` as it has described `b`, but for a file's content. */
bool same_status(const struct tar_entry *a, const struct tar_entry *b);

/*
 * Returns 1 if the regular file `fd` of an upper directory has the `size` bytes of `old_fd`, which is of a
 * committed layer. Both are O_PATH. `pulse` gets empty writes.
 */
int same_content(int fd, int old_fd, uint64_t size, struct sink *pulse);

/* Whether, on the filesystem of `fd`, the first store through a new mapping changes the file's times. */
bool mappings_leave_times(int fd);

/*
 * Whether the regular file is certainly not open or mapped for writing, so that no write is under way and no
 * page can be stored to without a fault. Only for a thread that blocks all signals, and ends.
 */
bool has_no_writer(int fd);
