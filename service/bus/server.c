/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/server.h"

#include <string.h>
#include <sys/stat.h>

#include "bus/announce.h"
#include "bus/consent.h"
#include "bus/handover.h"
#include "bus/job.h"
#include "bus/layer-object.h"
#include "bus/objects.h"
#include "bus/peer.h"
#include "bus/socket.h"
#include "log.h"
#include "timer.h"

/* Concurrent durable calls share one flush, so many threads that mostly wait are faster than a few. */
#define WORKERS_MAX 512
#define GUEST_WORKERS_MAX 4

static int connect_address(const char *address, sd_bus **ret)
{
        int r;

        r = sd_bus_new(ret);
        if (r < 0)
                return r;
        r = sd_bus_set_address(*ret, address);
        if (r < 0)
                return r;
        r = sd_bus_set_bus_client(*ret, true);
        if (r < 0)
                return r;
        return sd_bus_start(*ret);
}

static int connect_bus(struct server *server, const char *bus)
{
        int r;

        if (strcmp(bus, "system") == 0)
                r = sd_bus_open_system(&server->bus);
        else if (strcmp(bus, "user") == 0)
                r = sd_bus_open_user(&server->bus);
        else
                r = connect_address(bus, &server->bus);
        if (r < 0)
                return r;

        return sd_bus_attach_event(server->bus, server->event, SD_EVENT_PRIORITY_NORMAL);
}

static int start_workers(struct server *server)
{
        int r;

        r = worker_pool_new(server->event, WORKERS_MAX, &server->workers);
        if (r < 0)
                return r;
        r = worker_pool_new(server->event, GUEST_WORKERS_MAX, &server->guest_workers);
        if (r < 0)
                return r;
        return worker_pool_new(server->event, JOBS_MAX, &server->job_workers);
}

int server_add_objects(struct server *server, sd_bus *bus)
{
        static const sd_bus_vtable *const vtables[] = {
                store_vtable,
                listing_vtable,
                layer_methods_vtable,
                mount_methods_vtable,
                image_methods_vtable,
                transfer_methods_vtable,
                change_methods_vtable,
                checkpoint_methods_vtable,
                maintenance_methods_vtable,
                registry_methods_vtable,
                announce_vtable,
        };
        static int (*const parts[])(struct server *, sd_bus *) = { store_object_add, layer_objects_add,
                                                                   layer_tree_add, job_objects_add };
        int r = 0;

        for (size_t i = 0; i < ELEMENTSOF(vtables) && r >= 0; i++)
                r = sd_bus_add_object_vtable(bus, NULL, LAMINA_BUS_PATH, LAMINA_BUS_INTERFACE, vtables[i],
                                             server);
        for (size_t i = 0; i < ELEMENTSOF(parts) && r >= 0; i++)
                r = parts[i](server, bus);
        return r;
}

static int describe_store(struct server *server)
{
        const char *root = lamina_store_root(server->store);
        struct lamina_status status = { .struct_size = sizeof(status) };
        struct stat st;
        int r;

        r = lamina_store_status(server->store, &status);
        if (r < 0) {
                log_error("%s", lamina_last_error());
                return r;
        }
        memcpy(server->segment, status.segment, sizeof(server->segment));

        if (stat(root, &st) < 0)
                return log_error_errno(-errno, "cannot find the owner of %s", root);
        server->store_owner = st.st_uid;
        server->root_device = st.st_dev;
        server->root_inode = st.st_ino;
        server->mount_namespace = stat("/proc/self/ns/mnt", &st) < 0 ? 0 : st.st_ino;
        return 0;
}

static int join_bus(struct server *server, const char *bus)
{
        int r;

        r = connect_bus(server, bus);
        if (r < 0)
                return log_error_errno(r, "cannot connect to the bus \"%s\" (--bus none runs without one)",
                                       bus);

        r = server_add_objects(server, server->bus);
        if (r >= 0)
                r = peers_watch(server);
        if (r < 0)
                return log_error_errno(r, "cannot set up the registry on the bus \"%s\"", bus);

        /* Before the name, so that whoever sees the name and then reads the store misses no change. */
        r = announcer_new(server, &server->announcer);
        if (r < 0)
                return r;

        r = sd_bus_request_name(server->bus, LAMINA_BUS_NAME, 0);
        if (r == -EEXIST) {
                log_error("cannot take the name %s: another service has it", LAMINA_BUS_NAME);
                return r;
        }
        if (r < 0)
                return log_error_errno(r, "cannot take the name %s%s", LAMINA_BUS_NAME,
                                       r == -EACCES ? " (is the bus policy installed?)" : "");

        handover_receive(server);
        return 0;
}

static int server_start(struct server *server, const char *bus, const char *socket_path)
{
        int r;

        r = describe_store(server);
        if (r < 0)
                return r;

        /* Counting from the time of day keeps a caller from mistaking a successor's job for its own. */
        server->last_job_id = now_usec(CLOCK_REALTIME);

        r = start_workers(server);
        if (r >= 0)
                r = admission_start(server);
        if (r < 0)
                return log_error_errno(r, "cannot set up worker threads");

        /* After the name, which a predecessor gives up after its socket. No call is read in between. */
        r = strcmp(bus, "none") != 0 ? join_bus(server, bus) : 0;
        if (r >= 0 && strcmp(socket_path ?: "", "none") != 0)
                r = socket_server_start(server, socket_path, strcmp(bus, "system") == 0);
        return r;
}

int server_new(sd_event *event, lamina_store *store, const char *bus, const char *socket_path,
               struct server **ret)
{
        struct server *server = malloc(sizeof(*server));
        int r;

        if (!server)
                return log_error_errno(-ENOMEM, "cannot set up the registry");
        *server = (struct server){
                .event = event, .store = store, .notes_fd = -EBADF, .socket_notes_fd = -EBADF
        };

        r = server_start(server, bus, socket_path);
        if (r < 0) {
                server_free(server);
                return r;
        }

        *ret = server;
        return 0;
}

static bool server_is_connected(const struct server *server)
{
        return server->bus && sd_bus_is_open(server->bus) > 0;
}

bool server_has_lost_bus(const struct server *server)
{
        return server->bus && !server_is_connected(server);
}

void server_stop(struct server *server)
{
        server->stopping = true;
        socket_server_stop(server->socket);

        /* Once this returns, each call to the name is either in our queue or left to a successor. */
        if (server_is_connected(server))
                (void) sd_bus_release_name(server->bus, LAMINA_BUS_NAME);

        admission_review(server);
        consent_cancel_all(server);
        jobs_cancel_all(server);
}

bool server_is_idle(const struct server *server)
{
        uint64_t n_unread = 0;

        if (server_is_connected(server))
                (void) sd_bus_get_n_queued_read(server->bus, &n_unread);

        return n_unread == 0 && worker_pool_is_idle(server->workers) &&
               worker_pool_is_idle(server->guest_workers) && worker_pool_is_idle(server->job_workers);
}

void server_hand_over(struct server *server)
{
        handover_send(server, server_is_connected(server));
}

void server_free(struct server *server)
{
        if (!server)
                return;

        announcer_free(server->announcer);
        jobs_free_all(server);
        peers_free_all(server);
        sd_event_source_disable_unref(server->review_timer);
        worker_pool_free(server->job_workers);
        worker_pool_free(server->guest_workers);
        worker_pool_free(server->workers);
        handover_done(server);
        socket_server_free(server->socket);
        sd_bus_flush_close_unref(server->bus);
        free(server->layer_object);
        free(server);
}
