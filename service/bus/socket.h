/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The same interface on a socket of the service's own. The kernel says who connects, so a caller needs no
 * entry in the host's passwd, may be in a user namespace, and takes none of the bus's connections. The socket
 * answers Hello as a bus would, so that any D-Bus client can name it as one. Changes are announced only on
 * the bus.
 */
#pragma once

#include "bus/server.h"

struct connection;

/*
 * Sets `server->socket`. With a NULL `path` it lies beside the segment, is for its owner alone unless
 * `is_public`, and is done without, with a warning, where it cannot be had. Logs its failure.
 */
int socket_server_start(struct server *server, const char *path, bool is_public);

/* These accept NULL. The path is empty where there is no socket. */
const char *socket_server_path(const struct socket_server *socket);
void socket_server_stop(struct socket_server *socket);
void socket_server_free(struct socket_server *socket);

/* The connections that it has accepted. connection_new() takes over `fd`. */
int connection_new(struct server *server, int fd, const char *service_name, struct connection **list);
void connections_close(struct connection **list);

/* Whether the caller has left more unread than the kernel holds for it. */
bool connection_has_unsent(const struct connection *connection);

/* Has the loop look at it, after a message was put into its queue. */
void connection_wake(struct connection *connection);
