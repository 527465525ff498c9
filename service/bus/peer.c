/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/peer.h"

#include <search.h>
#include <string.h>

#include "bus/job.h"
#include "bus/message.h"

#define STORES_MAX 16

/* A keyspace and a timeout are settings of an open store, so a peer that wants its own gets its own. */
struct peer_store {
        lamina_store *store;
        uint64_t timeout_usec;
        struct peer_store *next;
        char keyspace[];
};

static int compare(const void *a, const void *b)
{
        return strcmp(*(const char *const *) a, *(const char *const *) b);
}

struct peer *peer_find(struct server *server, const char *name)
{
        struct peer **node = tfind(&name, &server->peers, compare);

        return node ? *node : NULL;
}

int peer_new(struct server *server, const char *name, struct peer **ret)
{
        _cleanup_free_ struct peer *peer = NULL;

        peer = malloc(sizeof(*peer) + strlen(name) + 1);
        if (!peer)
                return -ENOMEM;

        *peer = (struct peer){
                .name = memcpy(peer + 1, name, strlen(name) + 1),
                .server = server,
                .uid = (uid_t) -1,
                .n_refs = 1,
                .stores_mutex = PTHREAD_MUTEX_INITIALIZER,
        };
        peer_resources_init(&peer->resources, server);
        if (!tsearch(peer, &server->peers, compare))
                return -ENOMEM;

        *ret = TAKE_PTR(peer);
        return 0;
}

int peer_identify(struct peer *peer, uid_t uid)
{
        struct server *server = peer->server;
        bool trusted = uid == 0 || uid == server->store_owner;
        int r = budget_open(&peer->admission.budget, trusted ? NULL : &server->guests, uid);

        if (r < 0)
                return r;

        peer->identifying = sd_bus_slot_unref(peer->identifying);
        peer->uid = uid;
        peer->trusted = trusted;
        peer->identified = true;
        admission_review(server);
        return 0;
}

int peer_open_store(struct peer *peer, const char *keyspace, uint64_t timeout_usec, lamina_store **ret,
                    sd_bus_error *error)
{
        const struct lamina_store_options options = {
                .struct_size = sizeof(options),
                .flags = LAMINA_STORE_DIRECT | LAMINA_STORE_EXISTING,
                .timeout_usec = timeout_usec,
                .keyspace = *keyspace ? keyspace : NULL,
        };
        _cleanup_free_ struct peer_store *opened = NULL;
        size_t n_stores = 0;
        int r;

        if (!*keyspace && timeout_usec == 0) {
                *ret = peer->server->store;
                return 0;
        }

        LOCKED(&peer->stores_mutex);
        for (struct peer_store *known = peer->stores; known; known = known->next, n_stores++)
                if (known->timeout_usec == timeout_usec && strcmp(known->keyspace, keyspace) == 0) {
                        *ret = known->store;
                        return 0;
                }
        if (n_stores == STORES_MAX)
                return error_set(error, -ENOBUFS, "one connection may use %d pairs of keyspace and timeout",
                                 STORES_MAX);

        opened = malloc(sizeof(*opened) + strlen(keyspace) + 1);
        if (!opened)
                return -ENOMEM;

        r = lamina_store_open(lamina_store_root(peer->server->store), &options, &opened->store);
        if (r < 0)
                return error_from_library(error, r);

        opened->timeout_usec = timeout_usec;
        opened->next = peer->stores;
        (void) stpcpy(opened->keyspace, keyspace);
        *ret = opened->store;
        peer->stores = TAKE_PTR(opened);
        return 0;
}

static void close_stores(struct work *work)
{
        struct peer *peer = CONTAINER_OF(work, struct peer, work);

        while (peer->stores) {
                _cleanup_free_ struct peer_store *opened = peer->stores;

                peer->stores = opened->next;
                lamina_store_close(opened->store);
        }
}

static void free_after_work(struct work *work)
{
        free(CONTAINER_OF(work, struct peer, work));
}

void peer_unref(struct peer *peer)
{
        if (!peer || --peer->n_refs > 0)
                return;

        budget_close(&peer->admission.budget, &peer->server->guests);
        peer_unref(peer->earlier);
        if (!peer->stores) {
                free(peer);
                return;
        }
        peer->work = (struct work){ .run = close_stores, .done = free_after_work };
        worker_submit(peer->server->workers, &peer->work);
}

static void close_resources(struct work *work)
{
        peer_resources_close(&CONTAINER_OF(work, struct peer, work)->resources);
}

static void unref_after_work(struct work *work)
{
        peer_unref(CONTAINER_OF(work, struct peer, work));
}

static void disconnect(struct peer *peer)
{
        peer->gone = true;
        peer->connection = NULL;
        peer->identifying = sd_bus_slot_unref(peer->identifying);
        peer->process_watch = sd_event_source_disable_unref(peer->process_watch);
        admission_drop(peer, NULL);
}

void peer_leave(struct peer *peer)
{
        tdelete(peer, &peer->server->peers, compare);
        disconnect(peer);
        jobs_cancel_tied(peer);
        peer->work = (struct work){ .run = close_resources, .done = unref_after_work };
        worker_submit(peer->server->workers, &peer->work);
}

struct visitor {
        void (*visit)(struct peer *peer, void *userdata);
        void *userdata;
};

static void visit_node(const void *node, VISIT visit, void *userdata)
{
        const struct visitor *visitor = userdata;

        if (visit == postorder || visit == leaf)
                visitor->visit(*(struct peer *const *) node, visitor->userdata);
}

void peers_each(struct server *server, void (*visit)(struct peer *peer, void *userdata), void *userdata)
{
        twalk_r(server->peers, visit_node, &(struct visitor){ visit, userdata });
}

static void free_now(void *item)
{
        struct peer *peer = item;

        disconnect(peer);
        close_resources(&peer->work);
        close_stores(&peer->work);
        peer_unref(peer);
}

void peers_free_all(struct server *server)
{
        tdestroy(TAKE_PTR(server->peers), free_now);
}
