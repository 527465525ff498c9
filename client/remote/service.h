/* SPDX-License-Identifier: Apache-2.0 */
/* A link to the service on some bus or on its own socket, and what the service has said of itself. */
#pragma once

#include <lamina.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "remote/connection.h"

#define DEFAULT_TIMEOUT_USEC UINT64_C(30000000)

struct remote {
        pthread_mutex_t reconnecting;
        pthread_rwlock_t lock; /* written only with that mutex, to replace a connection that has ended */
        struct connection *connection;
        char *address;     /* of the first connection */
        char *bus_address; /* of the bus that this socket was preferred to, or NULL */

        struct lamina_service_info info;
        uint64_t root_device;
        uint64_t root_inode;
        uint64_t mount_namespace;

        /* Sent with each call, unless they are the defaults. */
        const char *keyspace;
        uint64_t timeout_usec;

        /* For rebuilt.c. */
        _Atomic uint64_t service_sum; /* of the unique name that last answered */
        atomic_uint n_successors;     /* rises whenever another service may be answering */
        atomic_uint n_successors_checked;
        _Atomic uint32_t checked_msec;
        atomic_bool is_outdated;

        atomic_bool may_have_deleted; /* since the last drain */
        bool may_start;               /* only the first call may, or a busy client would undo each stop */
        bool established;             /* so a missing service is one that restarts, and worth waiting for */
};

/*
 * `bus` and `timeout_usec` are as in struct lamina_store_options. The service's own socket is preferred:
 * the one at `socket`, which may be NULL, unless a bus is named; else the one that the service names on the
 * bus.
 */
int service_connect(const char *bus, bool prefer_user_bus, const char *socket, uint64_t timeout_usec,
                    struct remote **ret);

/* As connection_call(), but first connects to the successor of a service whose socket has closed. */
int service_call(struct remote *remote, DBusMessage *message, DBusMessage **ret);

/* For when no successor has come to the socket. Returns whether one is on the bus, and goes there if so. */
bool service_return_to_bus(struct remote *remote);

void service_freep(struct remote **remote);
