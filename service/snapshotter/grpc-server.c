/* SPDX-License-Identifier: Apache-2.0 */
/* Accepting connections. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "common/cleanup.h"
#include "grpc-private.h"
#include "log.h"

#define RETRY_MSEC 100
#define THREADS_MAX 1024

struct grpc_server {
        struct grpc_service service;
        int listen_fd;
        int stop_fd; /* readable for good once the server stops */
        pthread_t thread;

        /* Apart, so that connections can never take all the threads that their calls need. */
        struct thread_pool *connections;
        struct thread_pool *calls;
};

struct client {
        struct task task;
        struct grpc_server *server;
        int fd;
};

static void serve_client(struct task *task)
{
        _cleanup_free_ struct client *client = CONTAINER_OF(task, struct client, task);
        struct grpc_server *server = client->server;
        int r;

        r = grpc_connection_serve(client->fd, server->stop_fd, &server->service, server->calls);
        if (r < 0)
                log_error_errno(r, "cannot serve a snapshotter connection");
        close(client->fd);
}

static int accept_client(struct grpc_server *server)
{
        _cleanup_close_ int fd = accept4(server->listen_fd, NULL, NULL, SOCK_CLOEXEC);
        struct client *client;
        struct ucred peer;
        socklen_t size = sizeof(peer);
        int r;

        if (fd < 0)
                return errno == EAGAIN || errno == ECONNABORTED ? 0 : -errno;

        /* The socket's mode says the same, unless it was handed to us with a wider one. */
        if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
                return -errno;
        if (peer.uid != 0 && peer.uid != geteuid()) {
                log_warning("refused a snapshotter connection from user %u", (unsigned) peer.uid);
                return 0;
        }

        client = malloc(sizeof(*client));
        if (!client)
                return -ENOMEM;
        *client = (struct client){ .task.run = serve_client, .server = server, .fd = fd };

        r = thread_pool_submit(server->connections, &client->task);
        if (r < 0) {
                free(client);
                return r;
        }
        TAKE_FD(fd);
        return 0;
}

static void *accept_clients(void *userdata)
{
        struct grpc_server *server = userdata;
        struct pollfd fds[] = {
                { .fd = server->stop_fd, .events = POLLIN },
                { .fd = server->listen_fd, .events = POLLIN },
        };

        for (;;) {
                int r;

                poll(fds, ELEMENTSOF(fds), -1);
                if (fds[0].revents)
                        return NULL;

                r = accept_client(server);
                if (r < 0) {
                        /* Out of descriptors or memory, the socket stays readable: do not spin. */
                        log_error_errno(r, "cannot accept a snapshotter connection");
                        poll(fds, 1, RETRY_MSEC);
                }
        }
}

static void server_free(struct grpc_server *server)
{
        thread_pool_free(server->connections);
        thread_pool_free(server->calls);
        closep(&server->stop_fd);
        free(server);
}

/* All other threads descend from this one, and inherit its blocked signals. */
static int start_thread(struct grpc_server *server)
{
        sigset_t all, saved;
        int r;

        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &saved);
        r = pthread_create(&server->thread, NULL, accept_clients, server);
        pthread_sigmask(SIG_SETMASK, &saved, NULL);
        return -r;
}

int grpc_server_start(int listen_fd, const struct grpc_service *service, struct grpc_server **ret)
{
        struct grpc_server *server;
        int r;

        if (fcntl(listen_fd, F_SETFL, O_NONBLOCK) < 0)
                return -errno;

        server = malloc(sizeof(*server));
        if (!server)
                return -ENOMEM;
        *server = (struct grpc_server){
                .service = *service,
                .listen_fd = listen_fd,
                .stop_fd = eventfd(0, EFD_CLOEXEC),
        };

        r = server->stop_fd < 0 ? -errno : thread_pool_new(THREADS_MAX, &server->connections);
        if (r == 0)
                r = thread_pool_new(THREADS_MAX, &server->calls);
        if (r == 0)
                r = start_thread(server);
        if (r < 0) {
                server_free(server);
                return r;
        }

        *ret = server;
        return 0;
}

void grpc_server_stop(struct grpc_server *server)
{
        if (!server)
                return;

        eventfd_write(server->stop_fd, 1);
        pthread_join(server->thread, NULL);
        server_free(server);
}
