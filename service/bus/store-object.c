/* SPDX-License-Identifier: Apache-2.0 */
/* org.lamina.Registry1: the store as a whole. */

#include "bus/objects.h"
#include "bus/options.h"

static int get_root(GETTER_PARAMETERS)
{
        return sd_bus_message_append(reply, "s",
                                     PLAIN(lamina_store_root(((struct server *) userdata)->store)));
}

static int get_store_id(GETTER_PARAMETERS)
{
        return sd_bus_message_append(reply, "s", lamina_store_id(((struct server *) userdata)->store));
}

static int get_version(GETTER_PARAMETERS)
{
        return sd_bus_message_append(reply, "s", lamina_version());
}

static int get_layer_count(GETTER_PARAMETERS)
{
        struct lamina_status status = { .struct_size = sizeof(status) };
        int r = lamina_store_status(((struct server *) userdata)->store, &status);

        return r < 0 ? error_from_library(error, r) : sd_bus_message_append(reply, "t", status.n_layers);
}

static int get_status(struct call *call)
{
        struct lamina_status status = { .struct_size = sizeof(status) };
        const struct {
                const char *name;
                const uint64_t *value;
        } totals[] = {
                { "layers", &status.n_layers },
                { "images", &status.n_images },
                { "tags", &status.n_tags },
                { "mounts", &status.n_mounts },
                { "handles", &status.n_handles },
                { "clients", &status.n_clients },
                { "pending", &status.n_pending },
                { "segment-size", &status.segment_size },
                { "total-creates", &status.creates },
                { "total-removes", &status.removes },
                { "total-mounts", &status.mounts },
                { "total-unmounts", &status.unmounts },
                { "total-imports", &status.imports },
                { "total-flushes", &status.flushes },
                { "total-flush-usec", &status.flush_usec },
                { "total-waits", &status.waits },
                { "total-wait-usec", &status.wait_usec },
                { "total-recoveries", &status.recoveries },
        };
        int r;

        r = call_library(call, lamina_store_status(call->store, &status));
        if (r >= 0)
                r = sd_bus_message_open_container(call->reply, 'a', "{st}");
        for (size_t i = 0; i < ELEMENTSOF(totals) && r >= 0; i++)
                r = sd_bus_message_append(call->reply, "{st}", totals[i].name, *totals[i].value);
        return r < 0 ? r : sd_bus_message_close_container(call->reply);
}
CALL_HANDLER(get_status, ACCESS_METADATA)

/* All that a client needs to begin, without the count of layers that GetAll() would make. */
static int on_describe(sd_bus_message *message, void *userdata, _unused_ sd_bus_error *error)
{
        const struct server *server = userdata;

        return sd_bus_reply_method_return(message, "ssssttt", PLAIN(lamina_store_root(server->store)),
                                          lamina_store_id(server->store), PLAIN(server->segment),
                                          lamina_version(), server->root_device, server->root_inode,
                                          server->mount_namespace);
}

static int on_open_segment(sd_bus_message *message, void *userdata, sd_bus_error *error)
{
        _cleanup_close_ int fd = lamina_store_open_segment(((struct server *) userdata)->store);

        return fd < 0 ? error_from_library(error, fd) : sd_bus_reply_method_return(message, "h", fd);
}

static int reap(struct call *call)
{
        int r = call_read_options(call, NULL);

        return r < 0 ? r : call_library(call, lamina_store_reap(call->store));
}
CALL_HANDLER(reap, ACCESS_MANAGE)

static int drain(struct call *call)
{
        int r = call_read_options(call, NULL);

        return r < 0 ? r : call_library(call, lamina_store_drain(call->store));
}
CALL_HANDLER(drain, ACCESS_MANAGE)

#define CONSTANT SD_BUS_VTABLE_PROPERTY_CONST

const sd_bus_vtable registry_vtable[] = {
        SD_BUS_VTABLE_START(0),
        SD_BUS_PROPERTY("Root", "s", get_root, 0, CONSTANT),
        SD_BUS_PROPERTY("StoreId", "s", get_store_id, 0, CONSTANT),
        SD_BUS_PROPERTY("Segment", "s", property_get_text, offsetof(struct server, segment), CONSTANT),
        SD_BUS_PROPERTY("Version", "s", get_version, 0, CONSTANT),
        SD_BUS_PROPERTY("LayerCount", "t", get_layer_count, 0, SD_BUS_VTABLE_PROPERTY_EMITS_INVALIDATION),
        METHOD("Describe", (NULL),
               ("s", root, "s", store_id, "s", segment, "s", version, "t", root_device, "t", root_inode, "t",
                mount_namespace),
               on_describe),
        METHOD("GetStatus", (NULL), ("a{st}", totals), on_get_status),
        METHOD("OpenSegment", (NULL), ("h", segment), on_open_segment),
        METHOD("Reap", ("a{sv}", options), (NULL), on_reap),
        METHOD("Drain", ("a{sv}", options), (NULL), on_drain),
        SD_BUS_VTABLE_END,
};
