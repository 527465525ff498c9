/* SPDX-License-Identifier: Apache-2.0 */
/* A connection that has called us: who it is, and what is kept for it until it disconnects. */
#pragma once

#include "bus/peer-resources.h"
#include "bus/server.h"

struct peer {
        const char *name; /* unique on the bus; the first member, so that a name's address is a search key */
        struct server *server;
        uid_t uid;
        bool trusted; /* root, or the store's owner */
        struct peer_resources resources;

        unsigned n_refs; /* the connection, and each of its calls; for the loop's thread */
        bool gone;       /* from the bus, though a call may still wait for consent; likewise */
        struct work work;

        pthread_mutex_t stores_mutex;
        struct peer_store *stores;
};

int peers_watch(struct server *server);
void peers_each(struct server *server, void (*visit)(struct peer *peer, void *userdata), void *userdata);
void peers_free_all(struct server *server);

/* Finds or makes the peer, with the credentials that the bus vouches for. -ENXIO if it has left. */
int peer_get(struct server *server, const char *name, struct peer **ret);
void peer_unref(struct peer *peer);

/* The store, opened with these settings. It lives as long as the peer. For workers. */
int peer_open_store(struct peer *peer, const char *keyspace, uint64_t timeout_usec, lamina_store **ret,
                    sd_bus_error *error);
