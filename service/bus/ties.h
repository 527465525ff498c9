/* SPDX-License-Identifier: Apache-2.0 */
/* The handles and mounts that are kept for one connection. Safe from any thread; all but _init may block. */
#pragma once

#include <lamina.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct tie {
        uint64_t id;                   /* of a layer or of a mount: the two never share one */
        lamina_layer *layer;           /* for a handle */
        lamina_mountpoint *mountpoint; /* for a mount, unless it is a lasting one that was handed over */
        atomic_uint n_users;           /* the connection, and each call that borrows the handle */
        struct tie *next;              /* another handle of the same layer */
};

struct server;

struct ties {
        const struct server *server;
        pthread_mutex_t mutex;
        void *tree; /* tsearch(), by id */
        bool closed;
};

void ties_init(struct ties *ties, const struct server *server);

/* Ends all ties, and from now on each that is added. */
void ties_close(struct ties *ties);

/* These own the handle or the mount even when they fail. */
int ties_add_layer(struct ties *ties, lamina_layer *layer);
int ties_add_mount(struct ties *ties, uint64_t id, lamina_mountpoint *mountpoint);

/* These return NULL if there is none, and else a tie to pass to tie_put() when done. */
struct tie *ties_borrow_layer(struct ties *ties, uint64_t id);
struct tie *ties_take_layer(struct ties *ties, uint64_t id);

/* Returns the result of releasing the handle, for the last user. Accepts NULL. */
int tie_put(struct tie *tie);

/* Unties a mount, and leaves it to the caller. Returns false if it is not tied here. */
bool ties_take_mount(struct ties *ties, uint64_t id, lamina_mountpoint **ret);

/* Reports each mount's id, and only then makes it a lasting one and unties it. */
void ties_leave_mounts(struct ties *ties, void (*report)(void *userdata, uint64_t id), void *userdata);
