/* SPDX-License-Identifier: Apache-2.0 */
/* The kernel's own statx: musl has none before 1.2.5, whose struct lacks the mount's id. */
#pragma once

#include_next <sys/stat.h>

#define statx sys_statx
#define statx_timestamp sys_statx_timestamp

#include <linux/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline int statx(int dir_fd, const char *path, int flags, unsigned mask, struct statx *ret)
{
        return (int) syscall(SYS_statx, dir_fd, path, flags, mask, ret);
}
