/* SPDX-License-Identifier: Apache-2.0 */
/* D-Bus error names, to and from errnos. The service and its clients share this table. */
#include <lamina.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "common/cleanup.h"

#define LAMINA_ERROR "org.lamina.Error."
#define STANDARD_ERROR "org.freedesktop.DBus.Error."

/* sd-bus's convention for any other errno, followed by the likes of "EXDEV". */
#define SYSTEM_ERROR "System.Error."
#define ERRNO_MAX 255

struct error_name {
        int code;
        const char *name;
};

static const struct error_name both_ways[] = {
        { ENOENT, LAMINA_ERROR "NotFound" },
        { EEXIST, LAMINA_ERROR "Exists" },
        { EBUSY, LAMINA_ERROR "Busy" },
        { ENOSPC, LAMINA_ERROR "NoSpace" },
        { EBADMSG, LAMINA_ERROR "Damaged" },
        { ETIMEDOUT, LAMINA_ERROR "TimedOut" },
        { ECANCELED, LAMINA_ERROR "Cancelled" },
        { ESTALE, LAMINA_ERROR "Stale" },
        { ENOTEMPTY, LAMINA_ERROR "HasChildren" },
        { EMSGSIZE, LAMINA_ERROR "TooLarge" },
        { EREMOTE, LAMINA_ERROR "OtherStore" },
        { ESHUTDOWN, LAMINA_ERROR "Stopping" },
        { EINVAL, STANDARD_ERROR "InvalidArgs" },
        { EACCES, STANDARD_ERROR "AccessDenied" },
        { ENOMEM, STANDARD_ERROR "NoMemory" },
        { EOPNOTSUPP, STANDARD_ERROR "NotSupported" },
        { ENOBUFS, STANDARD_ERROR "LimitsExceeded" },
};

static const struct error_name only_received[] = {
        { EACCES, STANDARD_ERROR "InteractiveAuthorizationRequired" },
        { EACCES, STANDARD_ERROR "AuthFailed" },
        { ECONNREFUSED, STANDARD_ERROR "ServiceUnknown" },
        { ECONNREFUSED, STANDARD_ERROR "NameHasNoOwner" },
        { ECONNREFUSED, STANDARD_ERROR "NoServer" },
        { ECONNREFUSED, STANDARD_ERROR "FileNotFound" },
        { ECONNRESET, STANDARD_ERROR "NoReply" },
        { ECONNRESET, STANDARD_ERROR "Disconnected" },
        { ETIMEDOUT, STANDARD_ERROR "TimedOut" },
        { EINVAL, STANDARD_ERROR "BadAddress" },
        { ENOENT, STANDARD_ERROR "UnknownObject" },
        { EOPNOTSUPP, STANDARD_ERROR "UnknownMethod" },
};

const char *lamina_bus_error_name(int code, char *buffer)
{
        const char *symbol = code < 0 && code >= -ERRNO_MAX ? strerrorname_np(-code) : NULL;

        for (size_t i = 0; i < ELEMENTSOF(both_ways); i++)
                if (-both_ways[i].code == code) {
                        text_copy(buffer, LAMINA_BUS_ERROR_SIZE, both_ways[i].name);
                        return buffer;
                }

        (void) snprintf(buffer, LAMINA_BUS_ERROR_SIZE, SYSTEM_ERROR "%s", symbol ?: "EIO");
        return buffer;
}

static int find_code(const struct error_name *table, size_t count, const char *name)
{
        for (size_t i = 0; i < count; i++)
                if (strcmp(table[i].name, name) == 0)
                        return -table[i].code;
        return 0;
}

int lamina_bus_error_code(const char *name)
{
        const char *symbol = name ? text_after(name, SYSTEM_ERROR) : NULL;

        for (int code = 1; symbol && code <= ERRNO_MAX; code++)
                if (strcmp(symbol, strerrorname_np(code) ?: " ") == 0)
                        return -code;

        if (!name)
                return -EIO;
        return find_code(both_ways, ELEMENTSOF(both_ways), name)
                       ?: find_code(only_received, ELEMENTSOF(only_received), name) ?: -EIO;
}
