/* SPDX-License-Identifier: Apache-2.0 */
/* The store's D-Bus interface, on a bus and on the service's own socket. */
#pragma once

#include <lamina.h>
#include <stdatomic.h>
#include <systemd/sd-bus.h>

#include "bus/budget.h"
#include "worker.h"

#define BUS_DRIVER_NAME "org.freedesktop.DBus"
#define BUS_DRIVER_PATH "/org/freedesktop/DBus"

struct server {
        sd_event *event;
        sd_bus *bus;                  /* NULL with --bus none */
        struct socket_server *socket; /* NULL where there is none */
        lamina_store *store;
        char segment[LAMINA_PATH_SIZE];
        uid_t store_owner;
        uint64_t root_device;
        uint64_t root_inode;
        uint64_t mount_namespace; /* 0 if there is no /proc to tell */

        struct worker_pool *workers;       /* for callers who are trusted or have consent */
        struct worker_pool *guest_workers; /* for what anyone may ask, so that it crowds out nobody else */
        struct worker_pool *job_workers;   /* a thread each, since a caller can stall a job for ever */

        /* For handover.c. Our own directory is made before the first mount is handed over, or taken over. */
        char *notes_prefix;
        char *notes_path;
        int notes_fd;
        atomic_int socket_notes_fd; /* of the callers on the socket */

        /* The rest belongs to the loop's thread. */
        void *peers;          /* a tsearch() tree of struct peer, by name */
        struct peer *caller;  /* of the message that sd-bus is dispatching */
        struct peer *waiting; /* those whose calls are held back, the first to wait first */
        sd_event_source *review_timer;
        struct guests guests;
        struct call *consent_queue; /* calls that wait for polkit */
        struct job *jobs;
        uint64_t last_job_id;
        struct announcer *announcer;
        struct layer_object *layer_object; /* the one that sd-bus is asking about */
        bool stopping;
};

/* `bus` and `socket_path` are as on the command line. Logs its failure. */
int server_new(sd_event *event, lamina_store *store, const char *bus, const char *socket_path,
               struct server **ret);
bool server_has_lost_bus(const struct server *server);

/* Puts the interface's objects on a bus or a connection. */
int server_add_objects(struct server *server, sd_bus *bus);

/* To end: stop it, run the loop until it is idle, hand over, and free it. */
void server_stop(struct server *server);
bool server_is_idle(const struct server *server);
void server_hand_over(struct server *server);
void server_free(struct server *server);
