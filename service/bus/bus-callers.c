/* SPDX-License-Identifier: Apache-2.0 */
/* The callers on the bus: asking it who they are, and hearing that they have left. */
#include <string.h>

#include "bus/handover.h"
#include "bus/message.h"
#include "bus/peer.h"

static int query_uid(sd_bus *bus, const char *name, uid_t *ret)
{
        _cleanup_(sd_bus_creds_unrefp) sd_bus_creds *credentials = NULL;
        int r;

        /* Without SD_BUS_CREDS_AUGMENT nothing comes from /proc, where a pid may have been reused. */
        r = sd_bus_get_name_creds(bus, name, SD_BUS_CREDS_EUID, &credentials);
        return r < 0 ? r : sd_bus_creds_get_euid(credentials, ret);
}

int peer_get(struct server *server, const char *name, struct peer **ret)
{
        struct peer *peer = peer_find(server, name);
        uid_t uid;
        int r = 0;

        if (!peer || !peer->identified) {
                r = query_uid(server->bus, name, &uid);
                if (r >= 0 && !peer)
                        r = peer_new(server, name, &peer);
                if (r >= 0)
                        r = peer_identify(peer, uid);
        }
        if (r >= 0)
                *ret = peer_ref(peer);
        return r < 0 ? r : 0;
}

static int refuse_unknown(sd_bus_error *error)
{
        return error_set(error, -EACCES, "the bus cannot tell who is calling");
}

static int on_identified(sd_bus_message *answer, void *userdata, _unused_ sd_bus_error *unused)
{
        _cleanup_(sd_bus_error_free) sd_bus_error error = SD_BUS_ERROR_NULL;
        struct peer *peer = userdata;
        uint32_t uid;

        if (sd_bus_message_is_method_error(answer, NULL) || sd_bus_message_read(answer, "u", &uid) <= 0 ||
            peer_identify(peer, uid) < 0) {
                (void) refuse_unknown(&error);
                admission_drop(peer, &error);
                peer_leave(peer);
        }
        return 0;
}

static int find_caller(struct server *server, const char *name, struct peer **ret)
{
        struct peer *peer;
        int r;

        /* A service that is stopping holds no call back, and has nobody left to keep waiting. */
        if (server->stopping) {
                r = peer_get(server, name, ret);
                peer_unref(r < 0 ? NULL : *ret);
                return r;
        }

        peer = peer_find(server, name);
        r = peer ? 0 : peer_new(server, name, &peer);
        if (r >= 0 && !peer->identified && !peer->identifying)
                r = sd_bus_call_method_async(server->bus, &peer->identifying, BUS_DRIVER_NAME,
                                             BUS_DRIVER_PATH, BUS_DRIVER_NAME, "GetConnectionUnixUser",
                                             on_identified, peer, "s", name);
        *ret = peer;
        return r;
}

static int on_message(sd_bus_message *message, void *server, sd_bus_error *error)
{
        const char *sender = sd_bus_message_get_sender(message);
        struct peer *peer;

        if (!sd_bus_message_is_method_call(message, NULL, NULL))
                return 0;
        if (!sender || find_caller(server, sender, &peer) < 0)
                return refuse_unknown(error);
        return admission_check(peer, message, error);
}

/* A peer that is made after this, for a call that was held back, ends when the bus cannot identify it. */
static int on_name_lost(sd_bus_message *message, void *userdata, _unused_ sd_bus_error *error)
{
        struct server *server = userdata;
        struct peer *peer;
        const char *name;

        /* Anyone can send us such a signal directly, and sd-bus does not check a match's sender for those. */
        if (strcmp(sd_bus_message_get_sender(message) ?: "", BUS_DRIVER_NAME) != 0 ||
            sd_bus_message_read(message, "s", &name) <= 0)
                return 0;

        handover_receive_from(server, name);

        peer = peer_find(server, name);
        if (peer)
                peer_leave(peer);
        return 0;
}

/* One rule for all peers, since a bus limits how many rules a connection may have. */
int peers_watch(struct server *server)
{
        int r = sd_bus_add_filter(server->bus, NULL, on_message, server);

        if (r < 0)
                return r;
        return sd_bus_add_match(server->bus, NULL,
                                "type='signal',sender='org.freedesktop.DBus',path='/org/freedesktop/DBus',"
                                "interface='org.freedesktop.DBus',member='NameOwnerChanged',arg2=''",
                                on_name_lost, server);
}
