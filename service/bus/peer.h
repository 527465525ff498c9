/* SPDX-License-Identifier: Apache-2.0 */
/* A connection that has called us: who it is, and what is kept for it until it disconnects. */
#pragma once

#include "bus/admission.h"
#include "bus/peer-resources.h"
#include "bus/process.h"
#include "bus/server.h"

struct peer {
        const char *name; /* unique on the bus; the first member, so that a name's address is a search key */
        struct server *server;
        uid_t uid;
        bool trusted;     /* root, or the store's owner */
        atomic_bool gone; /* though a call may still be waiting or running */
        struct peer_resources resources;

        /* Only for a caller on the service's own socket. */
        struct process process;
        struct peer
                *earlier; /* has the mounts that its process made through a previous service; may be NULL */

        /* For the loop's thread. */
        struct connection *connection;  /* on that socket, until it has gone */
        sd_event_source *process_watch; /* of one that is another's `earlier` */
        bool identified;                /* until then, `uid` means nothing */
        sd_bus_slot *identifying;
        struct admission admission;
        unsigned n_refs; /* the connection, and each of its calls */
        struct work work;

        pthread_mutex_t stores_mutex;
        struct peer_store *stores;
};

/* Follows the callers on the bus. */
int peers_watch(struct server *server);
void peers_each(struct server *server, void (*visit)(struct peer *peer, void *userdata), void *userdata);
void peers_free_all(struct server *server);

/* Adds one whose user is not known yet. The server keeps it until peer_leave(). */
int peer_new(struct server *server, const char *name, struct peer **ret);
int peer_identify(struct peer *peer, uid_t uid);
struct peer *peer_find(struct server *server, const char *name);

/* Ends what was tied to it. */
void peer_leave(struct peer *peer);

/* Finds or makes the peer of a name on the bus, and waits for its credentials. -ENXIO if it has left. */
int peer_get(struct server *server, const char *name, struct peer **ret);

static inline struct peer *peer_ref(struct peer *peer)
{
        if (peer)
                peer->n_refs++;
        return peer;
}

void peer_unref(struct peer *peer);

/* The store, opened with these settings. It lives as long as the peer. For workers. */
int peer_open_store(struct peer *peer, const char *keyspace, uint64_t timeout_usec, lamina_store **ret,
                    sd_bus_error *error);
