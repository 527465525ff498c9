/* SPDX-License-Identifier: Apache-2.0 */
/* A link to the service on some bus, and what the service has said of itself. */
#pragma once

#include <lamina.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "remote/connection.h"

#define DEFAULT_TIMEOUT_USEC UINT64_C(30000000)

struct remote {
        struct connection *connection;
        struct lamina_service_info info;
        uint64_t root_device;
        uint64_t root_inode;
        uint64_t mount_namespace;

        /* Sent with each call, unless they are the defaults. */
        const char *keyspace;
        uint64_t timeout_usec;

        atomic_bool may_have_deleted; /* since the last drain */
        bool established;             /* so a missing service is one that restarts, and worth waiting for */
};

/* `bus` and `timeout_usec` are as in struct lamina_store_options. */
int service_connect(const char *bus, bool prefer_user_bus, uint64_t timeout_usec, struct remote **ret);
void service_freep(struct remote **remote);
