/* SPDX-License-Identifier: Apache-2.0 */
/* Listening Unix sockets. */
#pragma once

#include <sys/types.h>
#include <sys/un.h>

/* Returns a socket. Replaces one that a dead process left, and gives -EADDRINUSE for a live one's. */
int listener_bind(const struct sockaddr_un *address, mode_t mode);

/* The same for one that only its owner can reach. Logs its failure. */
int listener_open(const struct sockaddr_un *address);

/* Makes `link` a symbolic link to a socket, unless it leads to a live one; and removes it, if it is still
 * ours. */
int listener_link(const struct sockaddr_un *address, const char *link);
void listener_unlink(const struct sockaddr_un *address, const char *link);

/* Gives -ENOTSOCK unless `fd` is a listening Unix stream socket with a path. */
int listener_address(int fd, struct sockaddr_un *ret);
