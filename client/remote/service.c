/* SPDX-License-Identifier: Apache-2.0 */
#include "remote/service.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/sized.h"
#include "base/text.h"
#include "base/thread.h"
#include "remote/request.h"

/* libdbus could find these itself, but would launch a session bus where there is none. */
static int find_address(const char *bus, char **ret)
{
        const char *address = bus, *directory = secure_getenv("XDG_RUNTIME_DIR");
        char *end;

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

        *ret = malloc(3 * strlen(directory) + sizeof("unix:path=/bus"));
        if (!*ret)
                return error_oom();

        end = stpcpy(*ret, "unix:path=");
        for (const unsigned char *c = (const unsigned char *) directory; *c; c++)
                end += sprintf(end, "%%%02x", *c);
        (void) stpcpy(end, "/bus");
        return 0;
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

int service_connect(const char *bus, bool prefer_user_bus, uint64_t timeout_usec, struct remote **ret)
{
        _cleanup_(service_freep) struct remote *remote = calloc(1, sizeof(*remote));
        _cleanup_free_ char *address = NULL;
        int r;

        if (!remote)
                return error_oom();

        if (!bus)
                bus = secure_getenv("LAMINA_BUS");
        if (!bus || !*bus)
                bus = prefer_user_bus ? "user" : "system";

        r = find_address(bus, &address);
        if (r >= 0)
                r = connection_open(address, timeout_usec ?: DEFAULT_TIMEOUT_USEC, &remote->connection);
        if (r < 0)
                return r;

        r = describe(remote);
        if (r == -ECONNREFUSED)
                return error_set(r, "laminad is not running on the bus at %s", address);
        if (r < 0)
                return error_prefix(r, "cannot reach laminad on the bus at %s", address);

        remote->established = true;
        remote->timeout_usec = timeout_usec == DEFAULT_TIMEOUT_USEC ? 0 : timeout_usec;
        *ret = TAKE_PTR(remote);
        return 0;
}

void service_freep(struct remote **remote)
{
        if (*remote)
                connection_close((*remote)->connection);
        free(TAKE_PTR(*remote));
}

int lamina_discover(const char *bus, struct lamina_service_info *info)
{
        _cleanup_(service_freep) struct remote *remote = NULL;
        NO_CANCEL();
        int r;

        r = service_connect(bus, false, 0, &remote);
        return r < 0 ? r : result_write(info, &remote->info, sizeof(remote->info));
}
