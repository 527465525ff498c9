/* SPDX-License-Identifier: Apache-2.0 */
#include "remote/service.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/sized.h"
#include "base/text.h"
#include "base/thread.h"
#include "common/closed-stdio.h"
#include "remote/request.h"

/* `rest` needs no escaping. */
static int address_of_path(const char *path, const char *rest, char **ret)
{
        char *end = *ret = malloc(sizeof("unix:path=") + 3 * strlen(path) + strlen(rest));

        if (!end)
                return error_oom();

        end = stpcpy(end, "unix:path=");
        for (const unsigned char *c = (const unsigned char *) path; *c; c++)
                end += sprintf(end, "%%%02x", *c);
        (void) stpcpy(end, rest);
        return 0;
}

/* libdbus could find these itself, but would launch a session bus where there is none. */
static int find_address(const char *bus, char **ret)
{
        const char *address = bus, *directory = secure_getenv("XDG_RUNTIME_DIR");

        if (strcmp(bus, "none") == 0)
                return error_set(-ECONNREFUSED, "the bus is set to \"none\"");
        if (strcmp(bus, "system") == 0)
                address = secure_getenv("DBUS_SYSTEM_BUS_ADDRESS") ?: "unix:path=/run/dbus/system_bus_socket";
        else if (strcmp(bus, "user") == 0)
                address = secure_getenv("DBUS_SESSION_BUS_ADDRESS");
        else if (!strchr(bus, ':'))
                return error_set(-EINVAL, "the bus \"%s\" is not system, user or an address", bus);

        if (address) {
                *ret = strdup(address);
                return *ret ? 0 : error_oom();
        }
        if (!directory)
                return error_set(-ECONNREFUSED, "there is no user bus: neither $DBUS_SESSION_BUS_ADDRESS nor "
                                                "$XDG_RUNTIME_DIR is set");

        return address_of_path(directory, "/bus", ret);
}

static void read_text(struct reply *reply, char *buffer, size_t size)
{
        const char *text;

        reply_read(&reply->next, &text);
        text_copy(buffer, size, text);
}

static int describe(struct remote *remote)
{
        _cleanup_(request_done) struct request request;
        _cleanup_(reply_done) struct reply reply = { 0 };
        struct lamina_service_info *info = &remote->info;
        int r;

        request_begin(&request, remote, "Describe");
        r = request_send(&request, "ssssttt", &reply);
        if (r < 0)
                return r;

        read_text(&reply, info->root, sizeof(info->root));
        read_text(&reply, info->store_id, sizeof(info->store_id));
        read_text(&reply, info->segment, sizeof(info->segment));
        read_text(&reply, info->version, sizeof(info->version));
        reply_read(&reply.next, &remote->root_device);
        reply_read(&reply.next, &remote->root_inode);
        reply_read(&reply.next, &remote->mount_namespace);
        return 0;
}

/* Takes over `*address`. */
static int connect_to(char **address, uint64_t timeout_usec, bool may_start, struct remote **ret)
{
        _cleanup_(service_freep) struct remote *remote = malloc(sizeof(*remote));
        int r;

        if (!remote)
                return error_oom();
        *remote = (struct remote){
                .reconnecting = PTHREAD_MUTEX_INITIALIZER,
                .lock = PTHREAD_RWLOCK_INITIALIZER,
                .address = TAKE_PTR(*address),
                .may_start = may_start,
        };

        r = connection_open(remote->address, timeout_usec ?: DEFAULT_TIMEOUT_USEC, &remote->connection);
        if (r < 0)
                return r;

        r = describe(remote);
        if (r == -ECONNREFUSED)
                return error_set(r, "laminad is not running on the bus at %s", remote->address);
        if (r < 0)
                return error_prefix(r, "cannot reach laminad on the bus at %s", remote->address);

        remote->may_start = false;
        remote->established = true;
        remote->timeout_usec = timeout_usec == DEFAULT_TIMEOUT_USEC ? 0 : timeout_usec;
        *ret = TAKE_PTR(remote);
        return 0;
}

static int connect_to_path(const char *path, uint64_t timeout_usec, struct remote **ret)
{
        _cleanup_free_ char *address = NULL;

        return address_of_path(path, "", &address) ?: connect_to(&address, timeout_usec, false, ret);
}

/* An older service has no socket, and in a container its path may lead nowhere, or to another service. */
static void move_to_socket(struct remote **remote, uint64_t timeout_usec)
{
        _cleanup_(service_freep) struct remote *direct = NULL;
        _cleanup_(request_done) struct request request;
        _cleanup_(reply_done) struct reply reply = { 0 };
        DBusMessageIter value;
        const char *path;

        request_begin_at(&request, *remote, LAMINA_BUS_PATH, DBUS_INTERFACE_PROPERTIES, "Get");
        request_text(&request, "interface", LAMINA_BUS_INTERFACE);
        request_text(&request, "property", "Socket");
        if (request_send(&request, "v", &reply) < 0 || !reply_enter(&reply.next, &value) ||
            sym_dbus_message_iter_get_arg_type(&value) != DBUS_TYPE_STRING)
                return;

        reply_read(&value, &path);
        if (*path && connect_to_path(path, timeout_usec, &direct) == 0 &&
            strcmp(direct->info.segment, (*remote)->info.segment) == 0) {
                direct->bus_address = TAKE_PTR((*remote)->address);
                direct = TAKE_VALUE(*remote, direct);
        }
}

static int connect_to_bus(const char *bus, uint64_t timeout_usec, struct remote **ret)
{
        _cleanup_free_ char *address = NULL;

        return find_address(bus, &address) ?: connect_to(&address, timeout_usec, true, ret);
}

static const char *named_bus(const char *given)
{
        const char *bus = given ?: secure_getenv("LAMINA_BUS");

        return bus && *bus ? bus : NULL;
}

int service_connect(const char *bus, bool prefer_user_bus, const char *socket, uint64_t timeout_usec,
                    struct remote **ret)
{
        const char *usual_bus = prefer_user_bus ? "user" : "system";
        int r;

        bus = named_bus(bus);
        if (!bus && socket) {
                r = connect_to_path(socket, timeout_usec, ret);
                if (r >= 0)
                        (void) find_address(usual_bus, &(*ret)->bus_address);

                /* A service that is there and silent would be as silent on the bus. */
                if (r >= 0 || r == -ETIMEDOUT)
                        return r;
        }

        r = connect_to_bus(bus ?: usual_bus, timeout_usec, ret);
        if (r >= 0 && !connection_is_direct((*ret)->connection))
                move_to_socket(ret, timeout_usec);
        return r;
}

/* The calls on a connection that has ended return at once, so the lock soon comes free. */
static void replace_ended(struct remote *remote, struct connection *next)
{
        pthread_rwlock_wrlock(&remote->lock);
        connection_close(TAKE_VALUE(remote->connection, next));
        remote->n_successors++;
        pthread_rwlock_unlock(&remote->lock);
}

static int reconnect(struct remote *remote)
{
        LOCKED(&remote->reconnecting);
        GUARD_STDIO();
        struct connection *next;
        int r;

        /* Another thread was first, and the calls on its connection may keep the lock for any time. */
        if (!connection_has_ended(remote->connection))
                return 0;

        r = connection_reopen(remote->connection, remote->address, &next);
        if (r >= 0)
                replace_ended(remote, next);

        /* A service that stops or dies hangs up on those whom it has not yet greeted. */
        if (r == -ECONNREFUSED || r == -ECONNRESET || r == -EACCES)
                return error_set(-ECONNREFUSED, "the service is no longer running");
        return r;
}

bool service_return_to_bus(struct remote *remote)
{
        LOCKED(&remote->reconnecting);
        GUARD_STDIO();
        KEEP_ERROR();
        _cleanup_(service_freep) struct remote *found = NULL;
        _cleanup_free_ char *address = NULL;

        if (!remote->bus_address)
                return false;
        if (!connection_has_ended(remote->connection))
                return true;

        address = strdup(remote->bus_address);
        if (!address || connect_to(&address, remote->timeout_usec, false, &found) < 0 ||
            strcmp(found->info.segment, remote->info.segment) != 0)
                return false;

        replace_ended(remote, TAKE_PTR(found->connection));
        return true;
}

static int call_once(struct remote *remote, DBusMessage *message, DBusMessage **ret)
{
        int r;

        pthread_rwlock_rdlock(&remote->lock);
        r = connection_call(remote->connection, message, ret);
        pthread_rwlock_unlock(&remote->lock);
        return r;
}

int service_call(struct remote *remote, DBusMessage *message, DBusMessage **ret)
{
        _cleanup_(message_unrefp) DBusMessage *copy = NULL;
        int r = call_once(remote, message, ret);

        if (r != -ECONNREFUSED || !remote->established)
                return r;

        r = reconnect(remote);
        if (r < 0)
                return r;

        copy = sym_dbus_message_copy(message);
        return copy ? call_once(remote, copy, ret) : error_oom();
}

void service_freep(struct remote **remote)
{
        if (!*remote)
                return;

        connection_close((*remote)->connection);
        free((*remote)->address);
        free((*remote)->bus_address);
        free(TAKE_PTR(*remote));
}

int lamina_discover(const char *bus, struct lamina_service_info *info)
{
        _cleanup_(service_freep) struct remote *remote = NULL;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = connect_to_bus(named_bus(bus) ?: "system", 0, &remote);
        return r < 0 ? r : result_write(info, &remote->info, sizeof(remote->info));
}
