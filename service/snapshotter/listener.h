/* SPDX-License-Identifier: Apache-2.0 */
/* The snapshotter's listening socket. */
#pragma once

#include <sys/un.h>

/* Returns a socket that only its owner can reach. Replaces one that a dead process left. Logs its failure. */
int listener_open(const struct sockaddr_un *address);

/* Gives -ENOTSOCK unless `fd` is a listening Unix stream socket with a path. */
int listener_address(int fd, struct sockaddr_un *ret);
