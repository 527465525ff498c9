/* SPDX-License-Identifier: Apache-2.0 */
#include "settings.h"

#define XXH_INLINE_ALL

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <xxhash.h>

#include "cleanup.h"

#define KEYSPACE_PREFIX "keyspace="

static bool copy_text(char *buffer, size_t size, const char *text, size_t length)
{
        if (length == 0 || length >= size)
                return false;

        *(char *) mempcpy(buffer, text, length) = '\0';
        return true;
}

const char *settings_parse(const char *spec, struct settings *ret)
{
        struct settings settings = { .address.sun_family = AF_UNIX };
        const size_t prefix_length = strlen(KEYSPACE_PREFIX);
        size_t length = strcspn(spec, ",");

        if (!copy_text(settings.address.sun_path, sizeof(settings.address.sun_path), spec, length))
                return "a socket's path has 1 to 107 bytes";

        while (spec[length]) {
                spec += length + 1;
                length = strcspn(spec, ",");

                if (length == strlen("volatile") && strncmp(spec, "volatile", length) == 0)
                        settings.is_volatile = true;
                else if (strncmp(spec, KEYSPACE_PREFIX, prefix_length) != 0)
                        return "the settings are keyspace=NAME and volatile";
                else if (!copy_text(settings.keyspace, sizeof(settings.keyspace), spec + prefix_length,
                                    length - prefix_length))
                        return "a keyspace's name has 1 to 63 bytes";
        }

        *ret = settings;
        return NULL;
}

/*
 * containerd removes every snapshot that it does not know, so no two sockets may have the same default.
 * Stores hold these names: the formula can never change.
 */
int settings_complete(struct settings *settings)
{
        _cleanup_free_ char *path = NULL;

        if (settings->keyspace[0])
                return 0;

        path = realpath(settings->address.sun_path, NULL);
        if (!path)
                return -errno;

        snprintf(settings->keyspace, sizeof(settings->keyspace), "containerd-%012" PRIx64,
                 (uint64_t) XXH64(path, strlen(path), 0) >> 16);
        return 0;
}
