/* SPDX-License-Identifier: Apache-2.0 */
#include "base/sized.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/error.h"

/* Anything larger is an uninitialised member, not a struct of the future. */
#define STRUCT_SIZE_MAX 65536

static int read_size(const void *given, size_t *ret)
{
        uint64_t size;

        memcpy(&size, given, sizeof(size));
        if (size < sizeof(size) || size > STRUCT_SIZE_MAX)
                return error_set(-EINVAL, "struct_size is %" PRIu64 " (set it to the struct's sizeof)", size);

        *ret = size;
        return 0;
}

int flags_check(uint64_t flags, uint64_t known_flags)
{
        if (flags & ~known_flags)
                return error_set(-EINVAL, "unknown flags 0x%" PRIx64, flags & ~known_flags);
        return 0;
}

int options_read(void *options, size_t size, const void *given, uint64_t known_flags)
{
        uint64_t flags;
        size_t given_size;
        int r;

        memset(options, 0, size);
        if (!given)
                return 0;

        r = read_size(given, &given_size);
        if (r < 0)
                return r;

        for (size_t i = size; i < given_size; i++)
                if (((const char *) given)[i] != 0)
                        return error_set(-EINVAL,
                                         "the options use a member that this liblamina does not have");

        memcpy(options, given, MIN(size, given_size));
        memcpy(&flags, (const char *) options + sizeof(uint64_t), sizeof(flags));
        return flags_check(flags, known_flags);
}

int result_write(void *given, const void *result, size_t size)
{
        const size_t skip = sizeof(uint64_t);
        size_t given_size;
        int r;

        if (!given)
                return error_set(-EINVAL, "the struct for the result is NULL");

        r = read_size(given, &given_size);
        if (r < 0)
                return r;

        memcpy((char *) given + skip, (const char *) result + skip, MIN(size, given_size) - skip);
        if (given_size > size)
                memset((char *) given + size, 0, given_size - size);
        return 0;
}
