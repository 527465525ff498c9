/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A mount ends with its owner, and the service owns those that it keeps for callers. So before it stops, it
 * notes whose each is, and makes it a lasting one. The next service on the same bus or socket ties them to
 * their callers again, and ends those whose caller has left meanwhile. A note stays for as long as its mount
 * is tied, so a service that is killed at any point leaves the same for its own successor.
 */
#pragma once

#include "bus/server.h"

void handover_send(struct server *server, bool has_bus);

/* Takes over from all services that have left the bus. */
void handover_receive(struct server *server);

/* For each connection that leaves later: a service gives up the name long before it has written its notes. */
void handover_receive_from(struct server *server, const char *name);

/* For a mount that was handed over, and has ended or is no longer tied. Safe from any thread. */
void handover_forget(const struct server *server, uint64_t id);

void handover_done(struct server *server);

/* Opens a directory of notes, unless someone else could have written them. */
int handover_open_directory(const char *path);

/*
 * Takes over the callers of the socket whose notes are at `path`, and from then on keeps that directory
 * locked. -EWOULDBLOCK while the previous service has not ended. A connection does not outlive its service,
 * so these mounts are tied to their caller's process instead.
 */
int handover_receive_socket(struct server *server, const char *path);
void handover_socket_done(struct server *server, const char *path);
