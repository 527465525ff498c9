/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One caller on the service's socket. sd_bus_attach_event() would have the loop ask every connection for its
 * state before each wait, so each is driven from here, by the edges of its socket.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "bus/message.h"
#include "bus/peer.h"
#include "bus/socket.h"
#include "timer.h"

#define BATCH_MAX 16 /* messages before the other connections get a turn */
#define SEND_BUFFER_SIZE (256 << 10)

/* Past this even refusals go unread, and all that is left is to hang up. */
#define UNSENT_MAX 8192
#define UNSENT_TRUSTED_MAX 131072

/* A connection past its user's limit stays until it calls, to be told why. Only so many may. */
#define SURPLUS_MAX 64

struct connection {
        struct connection *next, **link;
        const char *service_name;
        struct peer *peer;
        bool is_surplus; /* it gets one refusal, and is then closed */
        bool is_refused;
        sd_bus *bus;
        sd_event_source *source;
        sd_event_source *timer;
};

static unsigned n_surplus;

static uint64_t count_unsent(const struct connection *connection)
{
        uint64_t n = 0;

        (void) sd_bus_get_n_queued_write(connection->bus, &n);
        return n;
}

bool connection_has_unsent(const struct connection *connection)
{
        return count_unsent(connection) > 0;
}

void connection_wake(struct connection *connection)
{
        timer_start(connection->timer, 0);
}

static void connection_free(struct connection *connection)
{
        n_surplus -= connection->is_surplus;
        *connection->link = connection->next;
        if (connection->next)
                connection->next->link = connection->link;

        sd_event_source_disable_unref(connection->source);
        sd_event_source_disable_unref(connection->timer);
        sd_bus_close_unref(connection->bus);
        free(connection);
}

static int process(struct connection *connection)
{
        struct peer *peer = connection->peer;
        int r = 1;

        for (int i = 0; r > 0 && i < BATCH_MAX; i++)
                r = sd_bus_process(connection->bus, NULL);

        if (r < 0 || connection->is_refused || sd_bus_is_open(connection->bus) <= 0 ||
            count_unsent(connection) > (peer->trusted ? UNSENT_TRUSTED_MAX : UNSENT_MAX)) {
                peer_leave(peer);
                connection_free(connection);
        } else if (r > 0) {
                connection_wake(connection);
        }
        return 0;
}

static int on_ready(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                    void *connection)
{
        return process(connection);
}

static int on_timer(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *connection)
{
        return process(connection);
}

static int say_hello(const struct connection *connection, sd_bus_message *message)
{
        char name[64];

        (void) snprintf(name, sizeof(name), "%s.%s", connection->service_name, connection->peer->name);
        return sd_bus_reply_method_return(message, "s", name);
}

static int on_message(sd_bus_message *message, void *userdata, sd_bus_error *error)
{
        struct connection *connection = userdata;
        const char *destination = sd_bus_message_get_destination(message) ?: "";
        int r;

        if (!sd_bus_message_is_method_call(message, NULL, NULL))
                return 0;

        connection->is_refused = connection->is_surplus;
        if (connection->is_refused)
                return error_set(error, -ENOBUFS, "user %u has too many connections", connection->peer->uid);

        r = admission_check(connection->peer, message, error);
        if (r != 0)
                return r;

        if (sd_bus_message_is_method_call(message, BUS_DRIVER_NAME, "Hello"))
                return say_hello(connection, message) ?: 1;
        if (destination[0] == ':' && strcmp(destination, connection->service_name) != 0)
                return sd_bus_error_set_const(error, SD_BUS_ERROR_SERVICE_UNKNOWN, "that service has ended");
        return 0;
}

static int identify(struct server *server, struct connection *connection, int fd)
{
        static uint64_t n_connections;
        socklen_t size = sizeof(struct ucred);
        struct ucred credentials;
        struct peer *peer;
        char name[32];
        int r;

        if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0)
                return -errno;

        (void) snprintf(name, sizeof(name), "c%" PRIu64, ++n_connections);
        r = peer_new(server, name, &connection->peer);
        if (r < 0)
                return r;

        peer = connection->peer;
        peer->connection = connection;
        if (process_find(credentials.pid, &peer->process) >= 0)
                peer->earlier = peer_ref(peer_find(server, PROCESS_NAME(peer->process)));

        r = peer_identify(peer, credentials.uid);
        connection->is_surplus = r >= 0 && budget_is_spent(&peer->admission.budget, COST_CONNECTIONS);
        n_surplus += connection->is_surplus;
        return n_surplus > SURPLUS_MAX ? -ENOBUFS : r;
}

/* Through a copy, since sd-bus closes its descriptor at a hang-up, and another thread may then get the
 * number. */
static int watch(struct server *server, struct connection *connection, int fd)
{
        _cleanup_close_ int copy = fcntl(fd, F_DUPFD_CLOEXEC, 3);
        int r;

        if (copy < 0)
                return -errno;

        r = sd_event_add_io(server->event, &connection->source, copy, EPOLLIN | EPOLLOUT | EPOLLET, on_ready,
                            connection);
        if (r < 0)
                return r;

        TAKE_FD(copy);
        return sd_event_source_set_io_fd_own(connection->source, true);
}

/* "Anonymous" only makes sd-bus ignore the uid that a client claims, which is wrong in a user namespace. */
static int start(struct server *server, struct connection *connection, int fd)
{
        sd_bus *bus = connection->bus;
        sd_id128_t id;
        int r;

        r = sd_id128_from_string(lamina_store_id(server->store), &id);
        if (r >= 0)
                r = sd_bus_set_server(bus, true, id);
        if (r >= 0)
                r = sd_bus_set_anonymous(bus, true);
        if (r >= 0)
                r = sd_bus_set_sender(bus, connection->service_name);
        if (r >= 0)
                r = sd_bus_add_filter(bus, NULL, on_message, connection);
        if (r >= 0)
                r = server_add_objects(server, bus);
        if (r >= 0)
                r = sd_bus_start(bus);
        if (r >= 0)
                r = timer_new(server->event, on_timer, connection, &connection->timer);
        if (r < 0)
                return r;

        /* sd-bus asks for 8 MiB, in which unread replies would escape the budget. */
        (void) setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ SEND_BUFFER_SIZE }, sizeof(int));
        return watch(server, connection, fd);
}

int connection_new(struct server *server, int fd, const char *service_name, struct connection **list)
{
        _cleanup_close_ int socket = fd;
        struct connection *connection = malloc(sizeof(*connection));
        int r;

        if (!connection)
                return -ENOMEM;

        *connection = (struct connection){ .next = *list, .link = list, .service_name = service_name };
        if (*list)
                (*list)->link = &connection->next;
        *list = connection;

        r = identify(server, connection, fd);
        if (r >= 0)
                r = sd_bus_new(&connection->bus);
        if (r >= 0)
                r = sd_bus_set_fd(connection->bus, fd, fd);
        if (r >= 0) {
                TAKE_FD(socket);
                r = start(server, connection, fd);
        }
        if (r >= 0)
                return 0;

        if (connection->peer)
                peer_leave(connection->peer);
        connection_free(connection);
        return r;
}

/* Closing with input unread gives the caller an error, at which libdbus drops all that it has yet to read. */
static void discard_input(int fd)
{
        char buffer[4096];

        (void) shutdown(fd, SHUT_RD);
        while (recv(fd, buffer, sizeof(buffer), MSG_DONTWAIT) > 0)
                continue;
}

/* Each call that was begun has been answered by now, so the caller may send the others to a successor. */
void connections_close(struct connection **list)
{
        while (*list) {
                if (sd_bus_is_ready((*list)->bus) > 0)
                        (void) sd_bus_emit_signal((*list)->bus, LAMINA_BUS_PATH, LAMINA_BUS_INTERFACE,
                                                  "Closing", NULL);
                discard_input(sd_event_source_get_io_fd((*list)->source));
                connection_free(*list);
        }
}
