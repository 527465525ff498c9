/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include_next <string.h>

#include <errno.h>

/* As with glibc, this is the one that leaves its argument alone, unless <libgen.h> is included. */
#ifndef basename
#define basename gnu_basename
static inline char *basename(const char *path)
{
        const char *slash = strrchr(path, '/');

        return (char *) (slash ? slash + 1 : path);
}
#endif

/* musl's strerror() returns constant strings, so threads may share it. */
#define strerrordesc_np(code) ((const char *) strerror(code))

#define strerrorname_np musl_errno_name
static inline const char *strerrorname_np(int code)
{
#define ERRNO_NAME(name) [name] = #name,
        static const char *const names[] = {
#include <errno-names.h> /* from libc.cmake */
        };
#undef ERRNO_NAME

        return code > 0 && (size_t) code < sizeof(names) / sizeof(names[0]) ? names[code] : NULL;
}
