/* SPDX-License-Identifier: Apache-2.0 */
/* Finding a store through its service, and the names of the service's D-Bus interface. */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

#define LAMINA_BUS_NAME "org.lamina.Registry1"
#define LAMINA_BUS_INTERFACE "org.lamina.Registry1"
#define LAMINA_BUS_PATH "/org/lamina/Registry1"
#define LAMINA_SOCKET_SUFFIX ".socket" /* after the path of a store's segment, names its service's socket */
#define LAMINA_BUS_MESSAGE_MAX (16 * 1048576) /* bytes in a call or a reply; more gives -EMSGSIZE */
#define LAMINA_BUS_ERROR_SIZE 64              /* an error's name and its NUL */

struct lamina_service_info {
        uint64_t struct_size;
        uint64_t flags;
        char store_id[40];
        char version[32];
        char root[LAMINA_PATH_SIZE]; /* paths are as the service sees them */
        char segment[LAMINA_PATH_SIZE];
};

/*
 * Describes the service on `bus`, which is as in struct lamina_store_options, and starts it if the bus can.
 * Gives -ECONNREFUSED if there is none. To use its store, open `root` with LAMINA_STORE_BUS.
 */
LAMINA_API int lamina_discover(const char *bus, struct lamina_service_info *info);

/* The D-Bus error name for a negative errno. `buffer` has room for LAMINA_BUS_ERROR_SIZE bytes. */
LAMINA_API const char *lamina_bus_error_name(int code, char *buffer);

/* The negative errno for an error name, the service's or the bus's own; -EIO for an unknown one. */
LAMINA_API int lamina_bus_error_code(const char *name);

LAMINA_END_DECLS
