/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/peer.h"

#include <search.h>
#include <string.h>

#include "bus/handover.h"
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

static struct peer *peer_find(struct server *server, const char *name)
{
        struct peer **node = tfind(&name, &server->peers, compare);

        return node ? *node : NULL;
}

static int query_uid(sd_bus *bus, const char *name, uid_t *ret)
{
        _cleanup_(sd_bus_creds_unrefp) sd_bus_creds *credentials = NULL;
        int r;

        /* Without SD_BUS_CREDS_AUGMENT nothing comes from /proc, where a pid may have been reused. */
        r = sd_bus_get_name_creds(bus, name, SD_BUS_CREDS_EUID, &credentials);
        return r < 0 ? r : sd_bus_creds_get_euid(credentials, ret);
}

static int peer_new(struct server *server, const char *name, struct peer **ret)
{
        _cleanup_free_ struct peer *peer = NULL;
        uid_t uid;
        int r;

        r = query_uid(server->bus, name, &uid);
        if (r < 0)
                return r;

        peer = malloc(sizeof(*peer) + strlen(name) + 1);
        if (!peer)
                return -ENOMEM;

        *peer = (struct peer){
                .name = memcpy(peer + 1, name, strlen(name) + 1),
                .server = server,
                .uid = uid,
                .trusted = uid == 0 || uid == server->store_owner,
                .n_refs = 1,
                .stores_mutex = PTHREAD_MUTEX_INITIALIZER,
        };
        peer_resources_init(&peer->resources, server);
        if (!tsearch(peer, &server->peers, compare))
                return -ENOMEM;

        *ret = TAKE_PTR(peer);
        return 0;
}

int peer_get(struct server *server, const char *name, struct peer **ret)
{
        struct peer *peer = peer_find(server, name);

        if (!peer) {
                int r = peer_new(server, name, &peer);

                if (r < 0)
                        return r;
        }

        peer->n_refs++;
        *ret = peer;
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

        if (!peer->stores) {
                free(peer);
                return;
        }
        peer->work = (struct work){ .run = close_stores, .done = free_after_work };
        worker_submit(peer->server->workers, &peer->work);
}

static void close_ties(struct work *work)
{
        peer_resources_close(&CONTAINER_OF(work, struct peer, work)->resources);
}

static void unref_after_work(struct work *work)
{
        peer_unref(CONTAINER_OF(work, struct peer, work));
}

/* The bus reports a departure after that connection's last call, so no peer is made too late for this. */
static int on_name_lost(sd_bus_message *message, void *userdata, _unused_ sd_bus_error *error)
{
        struct server *server = userdata;
        struct peer *peer;
        const char *name;

        /* Anyone can send us such a signal directly, and sd-bus does not check a match's sender for those. */
        if (strcmp(sd_bus_message_get_sender(message) ?: "", "org.freedesktop.DBus") != 0 ||
            sd_bus_message_read(message, "s", &name) <= 0)
                return 0;

        handover_receive_from(server, name);

        peer = peer_find(server, name);
        if (!peer)
                return 0;

        tdelete(peer, &server->peers, compare);
        peer->gone = true;
        jobs_cancel_tied(peer);
        peer->work = (struct work){ .run = close_ties, .done = unref_after_work };
        worker_submit(server->workers, &peer->work);
        return 0;
}

/* One rule for all peers, since a bus limits how many rules a connection may have. */
int peers_watch(struct server *server)
{
        return sd_bus_add_match(server->bus, NULL,
                                "type='signal',sender='org.freedesktop.DBus',path='/org/freedesktop/DBus',"
                                "interface='org.freedesktop.DBus',member='NameOwnerChanged',arg2=''",
                                on_name_lost, server);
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

        close_ties(&peer->work);
        close_stores(&peer->work);
        free(peer);
}

void peers_free_all(struct server *server)
{
        tdestroy(TAKE_PTR(server->peers), free_now);
}
