/* SPDX-License-Identifier: Apache-2.0 */
/* org.lamina.Registry1: the store as a whole. */

#include <string.h>

#include "bus/announce.h"
#include "bus/objects.h"
#include "bus/options.h"
#include "bus/socket.h"
#include "timer.h"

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

/*
 * Counting reads every slot. One count serves all the calls that came before it began, so a flood of them
 * costs a few. Guests count among themselves, since nobody else should wait for their threads.
 */
static int take_status(struct call *call, struct lamina_status *ret)
{
        static struct count {
                pthread_mutex_t mutex;
                uint64_t began_usec;
                struct lamina_status status;
        } counts[2] = { { .mutex = PTHREAD_MUTEX_INITIALIZER }, { .mutex = PTHREAD_MUTEX_INITIALIZER } };
        struct count *count = &counts[call->peer->trusted];

        LOCKED(&count->mutex);
        if (count->began_usec <= call->arrived_usec) {
                uint64_t now = now_usec(CLOCK_MONOTONIC);
                int r;

                count->status.struct_size = sizeof(count->status);
                r = call_library(call, lamina_store_status(call->server->store, &count->status));
                if (r < 0)
                        return r;
                count->began_usec = now;
        }

        *ret = count->status;
        return 0;
}

/* What the getter below gives. It runs only inside get_counted(), which takes such calls from sd-bus. */
static _Thread_local uint64_t n_layers;

static int get_layer_count(GETTER_PARAMETERS)
{
        return sd_bus_message_append(reply, "t", n_layers);
}

static int get_socket(GETTER_PARAMETERS)
{
        return sd_bus_message_append(reply, "s",
                                     PLAIN(socket_server_path(((struct server *) userdata)->socket)));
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
                { "total-pulls", &status.pulls },
                { "total-downloaded-bytes", &status.downloaded_bytes },
                { "total-spared-bytes", &status.spared_bytes },
                { "total-cache-hits", &status.cache_hits },
                { "total-cache-misses", &status.cache_misses },
                { "total-evictions", &status.evictions },
        };
        int r;

        r = take_status(call, &status);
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

static int add_counts(struct call *call)
{
        struct lamina_counts counts = { .struct_size = sizeof(counts) };
        const struct bus_option table[] = {
                OPTION_NUMBER("pulls", counts.pulls),
                OPTION_NUMBER("downloaded-bytes", counts.downloaded_bytes),
                OPTION_NUMBER("spared-bytes", counts.spared_bytes),
                OPTION_NUMBER("cache-hits", counts.cache_hits),
                OPTION_NUMBER("cache-misses", counts.cache_misses),
                { 0 },
        };
        int r = call_read_options(call, table);

        return r < 0 ? r : call_library(call, lamina_store_count(call->store, &counts));
}
CALL_HANDLER(add_counts, ACCESS_MANAGE)

static int label_events(struct call *call)
{
        int no_signal = false, r;
        const struct bus_option table[] = { OPTION_SWITCH("no-signal", no_signal), { 0 } };

        r = call_read_options(call, table);
        if (r >= 0)
                r = call_library(call, lamina_store_label_events(call->store));
        if (r >= 0 && !no_signal)
                announcer_want_labels(call->server->announcer);
        return r;
}
CALL_HANDLER(label_events, ACCESS_METADATA)

#define CONSTANT SD_BUS_VTABLE_PROPERTY_CONST

const sd_bus_vtable store_vtable[] = {
        SD_BUS_VTABLE_START(0),
        SD_BUS_PROPERTY("Root", "s", get_root, 0, CONSTANT),
        SD_BUS_PROPERTY("StoreId", "s", get_store_id, 0, CONSTANT),
        SD_BUS_PROPERTY("Segment", "s", property_get_text, offsetof(struct server, segment), CONSTANT),
        SD_BUS_PROPERTY("Socket", "s", get_socket, 0, CONSTANT),
        SD_BUS_PROPERTY("Version", "s", get_version, 0, CONSTANT),
        SD_BUS_PROPERTY("LayerCount", "t", get_layer_count, 0, SD_BUS_VTABLE_PROPERTY_EMITS_INVALIDATION),
        METHOD("Describe", (NULL),
               ("s", root, "s", store_id, "s", segment, "s", version, "t", root_device, "t", root_inode, "t",
                mount_namespace),
               on_describe),
        METHOD("GetStatus", (NULL), ("a{st}", totals), on_get_status),
        METHOD("Count", ("a{sv}", options), (NULL), on_add_counts),
        METHOD("LabelEvents", ("a{sv}", options), (NULL), on_label_events),
        METHOD("OpenSegment", (NULL), ("h", segment), on_open_segment),
        METHOD("Reap", ("a{sv}", options), (NULL), on_reap),
        METHOD("Drain", ("a{sv}", options), (NULL), on_drain),
        SD_BUS_VTABLE_END,
};

static int get_counted(struct call *call)
{
        struct lamina_status status;
        int r = take_status(call, &status);

        if (r < 0)
                return r;

        n_layers = status.n_layers;
        if (strcmp(sd_bus_message_get_member(call->message), "Get") == 0)
                return sd_bus_message_append(call->reply, "v", "t", n_layers);
        return message_append_properties(call->reply, store_vtable, call->server, &call->error);
}
CALL_HANDLER(get_counted, ACCESS_METADATA)

static bool asks_for_count(sd_bus_message *message)
{
        const char *interface, *name = "LayerCount";
        int r = 0;

        if (message_is_call_of(message, "org.freedesktop.DBus.Properties", "Get"))
                r = sd_bus_message_read(message, "ss", &interface, &name);
        else if (message_is_call_of(message, "org.freedesktop.DBus.Properties", "GetAll"))
                r = sd_bus_message_read(message, "s", &interface);

        return r > 0 && (!*interface || strcmp(interface, LAMINA_BUS_INTERFACE) == 0) &&
               strcmp(name, "LayerCount") == 0;
}

static int on_message(sd_bus_message *message, void *server, sd_bus_error *error)
{
        return asks_for_count(message) ? on_get_counted(message, server, error) : 0;
}

int store_object_add(struct server *server, sd_bus *bus)
{
        return sd_bus_add_object(bus, NULL, LAMINA_BUS_PATH, on_message, server);
}
