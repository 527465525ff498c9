/* SPDX-License-Identifier: Apache-2.0 */
/* The handles and mounts that are kept for one connection. Safe from any thread; all but _init may block. */
#pragma once

#include <lamina.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct peer_resource {
        uint64_t id;                   /* of a layer or of a mount: the two never share one */
        lamina_layer *layer;           /* for a handle */
        lamina_mountpoint *mountpoint; /* for a mount, unless it is a lasting one that was handed over */
        int copy_fd;                   /* of a detached mount, if the caller was sent a copy */
        atomic_uint n_users;           /* the connection, and each call that borrows the handle */
        struct peer_resource *next;    /* another handle of the same layer */
};

struct server;

struct peer_resources {
        const struct server *server;
        pthread_mutex_t mutex;
        void *tree; /* tsearch(), by id */
        bool closed;
};

void peer_resources_init(struct peer_resources *resources, const struct server *server);

/* Ends all resources, and from now on each that is added. */
void peer_resources_close(struct peer_resources *resources);

/* These own the handle, or the mount and `copy_fd`, even when they fail. */
int peer_resources_add_layer(struct peer_resources *resources, lamina_layer *layer);
int peer_resources_add_mount(struct peer_resources *resources, uint64_t id, lamina_mountpoint *mountpoint,
                             int copy_fd);

/* These return NULL if there is none, and else a resource to pass to peer_resource_put() when done. */
struct peer_resource *peer_resources_borrow_layer(struct peer_resources *resources, uint64_t id);
struct peer_resource *peer_resources_take_layer(struct peer_resources *resources, uint64_t id);

/* Returns the result of releasing the handle, for the last user. Accepts NULL. */
int peer_resource_put(struct peer_resource *resource);

/* Unties a mount, and leaves it to the caller. Returns false if it is not tied here. */
bool peer_resources_take_mount(struct peer_resources *resources, uint64_t id, lamina_mountpoint **ret);

/* Reports each mount's id, and only then makes it a lasting one and unties it. */
void peer_resources_leave_mounts(struct peer_resources *resources,
                                 void (*report)(void *userdata, uint64_t id), void *userdata);
