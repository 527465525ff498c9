/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include_next <sys/uio.h>

/* musl has them from 1.2.5 on. */
#ifndef RWF_NOWAIT
#include <sys/syscall.h>
#include <unistd.h>

#define RWF_NOWAIT 8

static inline ssize_t preadv2(int fd, const struct iovec *pieces, int count, off_t offset, int flags)
{
        return syscall(SYS_preadv2, fd, pieces, count, (long) offset, (long) (offset >> 32), flags);
}

static inline ssize_t pwritev2(int fd, const struct iovec *pieces, int count, off_t offset, int flags)
{
        return syscall(SYS_pwritev2, fd, pieces, count, (long) offset, (long) (offset >> 32), flags);
}
#endif
