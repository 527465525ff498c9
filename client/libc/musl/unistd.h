/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include_next <unistd.h>

/* With glibc, nearly every file has these through some other header. */
#include <errno.h>
#include <limits.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/types.h>

#define CLOSE_RANGE_UNSHARE 2U
#define close_range(first, last, flags) ((int) syscall(SYS_close_range, first, last, flags))

#define TEMP_FAILURE_RETRY(call)                                                                             \
        ({                                                                                                   \
                long result_;                                                                                \
                do                                                                                           \
                        result_ = (long) (call);                                                             \
                while (result_ == -1 && errno == EINTR);                                                     \
                result_;                                                                                     \
        })
