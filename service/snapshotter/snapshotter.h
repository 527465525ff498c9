/* SPDX-License-Identifier: Apache-2.0 */
/* Serves a store to one containerd, as a proxy snapshotter, on threads of its own. */
#pragma once

struct snapshotter;

/*
 * `spec` is SOCKET[,SETTING...]. `listen_fd` is -1, or a listening socket to use in place of a
 * new one; it is taken over on success, and with it `spec` may be NULL. Logs its failure.
 */
int snapshotter_start(const char *root, const char *spec, int listen_fd, struct snapshotter **ret);

/* Accepts NULL. */
void snapshotter_stop(struct snapshotter *snapshotter);

/* Whether `fd` is bound to the socket that `spec` names. */
int snapshotter_socket_matches(const char *spec, int fd);
