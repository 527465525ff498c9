/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The two standard calls that cover all layers. sd-bus would answer them on the loop, whatever the size, so
 * they are taken from it and run on a worker.
 */
#include <inttypes.h>
#include <stdio.h>

#include "bus/announce.h"
#include "bus/call.h"
#include "bus/layer-object.h"
#include "bus/objects.h"

static int append_object(struct call *call, const struct lamina_info *info)
{
        sd_bus_message *reply = call->reply;
        int r;

        r = sd_bus_message_open_container(reply, 'e', "oa{sa{sv}}");
        if (r >= 0)
                r = sd_bus_message_append(reply, "o", LAYER_PATH(info->id));
        if (r >= 0)
                r = sd_bus_message_open_container(reply, 'a', "{sa{sv}}");
        if (r >= 0)
                r = sd_bus_message_open_container(reply, 'e', "sa{sv}");
        if (r >= 0)
                r = sd_bus_message_append(reply, "s", LAYER_INTERFACE);
        if (r >= 0)
                r = layer_append_properties(reply, call->store, info, &call->reply_size, &call->error);

        for (int depth = 3; depth > 0 && r >= 0; depth--)
                r = sd_bus_message_close_container(reply);
        return r;
}

static int next_layer(struct call *call, uint64_t *cursor, struct lamina_info *info)
{
        if (call->peer->gone)
                return -ECONNRESET;
        return call_library(call, lamina_layer_next(call->store, LAMINA_LIST_ALL_KEYSPACES, cursor, info));
}

static int get_managed_objects(struct call *call)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        uint64_t cursor = 0;
        int r;

        announcer_listing_begin(call->server->announcer);
        r = sd_bus_message_open_container(call->reply, 'a', "{oa{sa{sv}}}");
        while (r >= 0 && (r = next_layer(call, &cursor, &info)) > 0)
                r = append_object(call, &info);
        announcer_listing_end(call->server->announcer);

        return r < 0 ? r : sd_bus_message_close_container(call->reply);
}
CALL_HANDLER(get_managed_objects, ACCESS_METADATA, .is_large = true)

static int introspect_layers(struct call *call)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        _cleanup_free_ char *xml = NULL;
        uint64_t cursor = 0;
        size_t size;
        FILE *file = open_memstream(&xml, &size);
        int r = 0;

        if (!file)
                return -ENOMEM;

        (void) fputs("<node>\n", file);
        while (r >= 0 && (r = next_layer(call, &cursor, &info)) > 0) {
                int length = fprintf(file, " <node name=\"%" PRIu64 "\"/>\n", info.id);

                r = length < 0 ? -ENOMEM : reply_reserve(&call->reply_size, (size_t) length, &call->error);
        }
        (void) fputs("</node>\n", file);

        if (fclose(file) != 0)
                return -ENOMEM;
        return r < 0 ? r : sd_bus_message_append(call->reply, "s", xml);
}
CALL_HANDLER(introspect_layers, ACCESS_METADATA, .is_large = true)

static int on_registry_message(sd_bus_message *message, void *server, sd_bus_error *error)
{
        if (!message_is_call_of(message, "org.freedesktop.DBus.ObjectManager", "GetManagedObjects"))
                return 0;
        return on_get_managed_objects(message, server, error);
}

static int on_layers_message(sd_bus_message *message, void *server, sd_bus_error *error)
{
        if (!message_is_call_of(message, "org.freedesktop.DBus.Introspectable", "Introspect"))
                return 0;
        return on_introspect_layers(message, server, error);
}

int layer_tree_add(struct server *server, sd_bus *bus)
{
        int r;

        r = sd_bus_add_object_manager(bus, NULL, LAMINA_BUS_PATH);
        if (r >= 0)
                r = sd_bus_add_object(bus, NULL, LAMINA_BUS_PATH, on_registry_message, server);
        return r < 0 ? r : sd_bus_add_object(bus, NULL, LAYERS_PATH, on_layers_message, server);
}
