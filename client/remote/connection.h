/* SPDX-License-Identifier: Apache-2.0 */
/* One private connection to a bus or to the service's own socket, on which any number of threads have calls
 * in flight. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "remote/libdbus.h"

struct connection;

/* `timeout_usec` is how long the bus or the service may stay silent. A call itself may take any time. */
int connection_open(const char *address, uint64_t timeout_usec, struct connection **ret);

/* The same, to the successor of the service at `ended`. It must run as the same user, or as root. */
int connection_reopen(const struct connection *ended, const char *address, struct connection **ret);

/* Accepts NULL. In a forked child it leaves the parent's connection alone. */
void connection_close(struct connection *connection);

/* Sends a message that was not sent before, and gives its reply, which may be an error reply. */
int connection_call(struct connection *connection, DBusMessage *message, DBusMessage **ret);

/* Whether the other end is the service itself, and whether that has hung up, as it does when it ends. */
bool connection_is_direct(const struct connection *connection);
bool connection_has_ended(const struct connection *connection);
