/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/socket.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "bus/handover.h"
#include "listener.h"
#include "log.h"
#include "timer.h"

/* For a predecessor to end, or for descriptors to come free. Callers wait in the kernel's queue meanwhile. */
#define RETRY_USEC (20 * USEC_PER_MSEC)

struct socket_server {
        struct server *server;
        struct sockaddr_un address;
        char name[32]; /* unique, as on a bus, so that a call can be meant for this service and no successor
                        */
        char *beside_segment; /* the default path, or else a symbolic link there */
        char *notes_path;
        bool has_received;
        int fd;
        sd_event_source *source;
        sd_event_source *timer;
        struct connection *connections;
};

static int on_connect(sd_event_source *source, int listen_fd, _unused_ uint32_t events, void *userdata)
{
        struct socket_server *socket = userdata;
        int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        int r = fd < 0 ? -errno : connection_new(socket->server, fd, socket->name, &socket->connections);

        if (r >= 0 || r == -EAGAIN)
                return 0;

        log_debug("cannot accept a connection: %s", strerror(-r));
        if (fd < 0) {
                (void) sd_event_source_set_enabled(source, SD_EVENT_OFF);
                timer_start(socket->timer, RETRY_USEC);
        }
        return 0;
}

/* A caller that comes back after a restart must find its mounts tied to it, so none is accepted before. */
static int on_timer(sd_event_source *timer, _unused_ uint64_t usec, void *userdata)
{
        struct socket_server *socket = userdata;
        int r = socket->has_received ? 0 : handover_receive_socket(socket->server, socket->notes_path);

        if (r == -EWOULDBLOCK) {
                timer_start(timer, RETRY_USEC);
                return 0;
        }
        if (r < 0)
                log_warning_errno(r, "cannot take over the previous service's mounts");

        socket->has_received = true;
        return sd_event_source_set_enabled(socket->source, SD_EVENT_ON);
}

static int choose_paths(struct socket_server *socket, const char *path)
{
        const char *segment = socket->server->segment;
        _cleanup_free_ char *directory = path && path[0] != '/' ? get_current_dir_name() : NULL;
        int length;

        if (asprintf(&socket->beside_segment, "%s" LAMINA_SOCKET_SUFFIX, segment) < 0)
                return -ENOMEM;

        socket->address.sun_family = AF_UNIX;
        length = snprintf(socket->address.sun_path, sizeof(socket->address.sun_path), "%s%s%s",
                          directory ?: "", directory ? "/" : "", path ?: socket->beside_segment);
        if (length >= (int) sizeof(socket->address.sun_path))
                return -ENAMETOOLONG;

        if (asprintf(&socket->notes_path, "%s.callers%s", segment, path ? socket->address.sun_path : "") < 0)
                return -ENOMEM;
        for (char *slash = socket->notes_path + strlen(segment); (slash = strchr(slash, '/'));)
                *slash = '%';
        return 0;
}

static bool is_elsewhere(const struct socket_server *socket)
{
        return strcmp(socket->address.sun_path, socket->beside_segment) != 0;
}

static int socket_server_open(struct socket_server *socket, const char *path, bool is_public)
{
        sd_event *event = socket->server->event;
        int r;

        r = choose_paths(socket, path);
        if (r >= 0)
                r = socket->fd = listener_bind(&socket->address, path || is_public ? 0666 : 0600);
        if (r >= 0)
                r = sd_event_add_io(event, &socket->source, socket->fd, EPOLLIN, on_connect, socket);
        if (r >= 0)
                r = sd_event_source_set_enabled(socket->source, SD_EVENT_OFF);
        if (r >= 0)
                r = timer_new(event, on_timer, socket, &socket->timer);
        if (r < 0)
                return r;

        if (is_elsewhere(socket) && listener_link(&socket->address, socket->beside_segment) < 0)
                log_info("clients find %s only through the bus, or by its path", socket->address.sun_path);
        return on_timer(socket->timer, 0, socket);
}

int socket_server_start(struct server *server, const char *path, bool is_public)
{
        struct socket_server *socket = malloc(sizeof(*socket));
        int r = -ENOMEM;

        if (socket) {
                *socket = (struct socket_server){ .server = server, .fd = -EBADF };
                (void) snprintf(socket->name, sizeof(socket->name), ":lamina.%" PRIx64,
                                now_usec(CLOCK_REALTIME));
                r = socket_server_open(socket, path, is_public);
        }
        if (r >= 0) {
                server->socket = socket;
                return 0;
        }

        socket_server_free(socket);
        if (path)
                return log_error_errno(r, "cannot listen on %s", path);

        log_warning_errno(r, "serving no socket: cannot listen on %s" LAMINA_SOCKET_SUFFIX, server->segment);
        return 0;
}

const char *socket_server_path(const struct socket_server *socket)
{
        return socket ? socket->address.sun_path : "";
}

/* The names go first: once the socket is closed, a successor may put its own there. */
void socket_server_stop(struct socket_server *socket)
{
        if (!socket || socket->fd < 0)
                return;

        if (is_elsewhere(socket))
                listener_unlink(&socket->address, socket->beside_segment);
        (void) unlink(socket->address.sun_path);

        socket->source = sd_event_source_disable_unref(socket->source);
        socket->timer = sd_event_source_disable_unref(socket->timer);
        closep(&socket->fd);
}

void socket_server_free(struct socket_server *socket)
{
        if (!socket)
                return;

        socket_server_stop(socket);
        handover_socket_done(socket->server, socket->notes_path);
        connections_close(&socket->connections);
        free(socket->beside_segment);
        free(socket->notes_path);
        free(socket);
}
