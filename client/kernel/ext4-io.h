/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Lets libext2fs write to a descriptor of ours. Its unix_io_manager opens the file again without O_CLOEXEC,
 * and flushes it several times. Whether its unixfd_io_manager closes the descriptor depends on the release.
 */
#pragma once

#include <ext2fs/ext2fs.h>

/* The device's name is the descriptor's number. Nothing is cached or flushed, and the descriptor stays open.
 */
io_manager ext4_io_manager(void);

/* The errno of the first write that failed, or 0. libext2fs puts codes of its own in the place of some. */
int ext4_io_write_error(io_channel io);
