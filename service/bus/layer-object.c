/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/layer-object.h"

#include <string.h>

#include "bus/admission.h"
#include "bus/message.h"

/* What the properties take, names included, apart from those that reserve their own room. */
#define FIXED_PROPERTIES_SIZE 1024

struct layer_object {
        lamina_store *store;
        struct lamina_info info;
        size_t used;           /* for reply_reserve() */
        struct server *server; /* set where sd-bus fills the reply, so that no call counts its size */
};

/* For the getter of a list: passes on its result, and counts what it has added to `before`. */
static int charge(const struct layer_object *object, size_t before, int result)
{
        struct server *server = object->server;

        if (server && server->caller)
                admission_charge(server->caller, object->used - before);
        return result;
}

#define CHARGED_GETTER(getter)                                                                               \
        static int getter##_charged(GETTER_PARAMETERS)                                                       \
        {                                                                                                    \
                size_t before = ((struct layer_object *) userdata)->used;                                    \
                return charge(userdata, before,                                                              \
                              getter(bus, path, interface, property, reply, userdata, error));               \
        }

static int get_kind(GETTER_PARAMETERS)
{
        return sd_bus_message_append(reply, "s", lamina_kind_name(*(const uint32_t *) userdata) ?: "");
}

static int get_layer_path(GETTER_PARAMETERS)
{
        return sd_bus_message_append(reply, "o", LAYER_PATH(*(const uint64_t *) userdata));
}

static int get_flags(GETTER_PARAMETERS)
{
        static const struct {
                uint64_t flag;
                const char *name;
        } names[] = {
                { LAMINA_INFO_PINNED, "pinned" },           { LAMINA_INFO_VOLATILE, "volatile" },
                { LAMINA_INFO_REMOVED, "removed" },         { LAMINA_INFO_UNSYNCED, "unsynced" },
                { LAMINA_INFO_UNVERIFIED, "unverified" },   { LAMINA_INFO_DAMAGED, "damaged" },
                { LAMINA_INFO_MEMORY, "memory" },           { LAMINA_INFO_SHARED, "shared" },
                { LAMINA_INFO_LOST_WRITES, "lost_writes" },
        };
        int r = sd_bus_message_open_container(reply, 'a', "s");

        for (size_t i = 0; i < ELEMENTSOF(names) && r >= 0; i++)
                if (*(const uint64_t *) userdata & names[i].flag)
                        r = sd_bus_message_append(reply, "s", names[i].name);
        return r < 0 ? r : sd_bus_message_close_container(reply);
}

static int get_labels(GETTER_PARAMETERS)
{
        struct layer_object *object = userdata;

        return message_append_labels(reply, object->store, object->info.id, &object->used, error);
}

static int get_tags(GETTER_PARAMETERS)
{
        struct layer_object *object = userdata;

        /* Only imported layers are the tops of images. */
        if (!*object->info.chain_id)
                return sd_bus_message_append(reply, "as", 0);
        return message_append_tags(reply, object->store, object->info.id, &object->used, error);
}

static int get_holders(GETTER_PARAMETERS)
{
        struct lamina_client_info holder = { .struct_size = sizeof(holder) };
        struct layer_object *object = userdata;
        uint64_t cursor = 0;
        int r;

        r = sd_bus_message_open_container(reply, 'a', "(uus)");
        while (r >= 0 && object->info.n_handles > 0 &&
               lamina_holder_next(object->store, object->info.id, &cursor, &holder) > 0) {
                const char *command = PLAIN(holder.command);

                r = reply_reserve(&object->used, 2 * sizeof(uint32_t) + strlen(command), error);
                if (r >= 0)
                        r = sd_bus_message_append(reply, "(uus)", (uint32_t) holder.pid,
                                                  (uint32_t) holder.uid, command);
        }
        return r < 0 ? r : sd_bus_message_close_container(reply);
}

static int get_mounts(GETTER_PARAMETERS)
{
        struct lamina_mount_info mount = { .struct_size = sizeof(mount) };
        struct layer_object *object = userdata;
        uint64_t cursor = 0;
        int r;

        r = sd_bus_message_open_container(reply, 'a', "(tsu)");
        while (r >= 0 && object->info.n_mounts > 0 &&
               lamina_mount_next(object->store, object->info.id, &cursor, &mount) > 0) {
                const char *place = PLAIN(mount.path);

                r = reply_reserve(&object->used, 2 * sizeof(uint64_t) + strlen(place), error);
                if (r >= 0)
                        r = sd_bus_message_append(reply, "(tsu)", mount.id, place, (uint32_t) mount.pid);
        }
        return r < 0 ? r : sd_bus_message_close_container(reply);
}

CHARGED_GETTER(get_labels)
CHARGED_GETTER(get_tags)
CHARGED_GETTER(get_holders)
CHARGED_GETTER(get_mounts)

#define INFO(member) offsetof(struct layer_object, info.member)
#define CONSTANT SD_BUS_VTABLE_PROPERTY_CONST
#define ANNOUNCED SD_BUS_VTABLE_PROPERTY_EMITS_CHANGE

static const sd_bus_vtable layer_vtable[] = {
        SD_BUS_VTABLE_START(0),
        SD_BUS_PROPERTY("Id", "t", NULL, INFO(id), CONSTANT),
        SD_BUS_PROPERTY("Name", "s", property_get_text, INFO(name), ANNOUNCED),
        SD_BUS_PROPERTY("Keyspace", "s", property_get_text, INFO(keyspace), CONSTANT),
        SD_BUS_PROPERTY("Kind", "s", get_kind, INFO(kind), ANNOUNCED),
        SD_BUS_PROPERTY("Flags", "as", get_flags, INFO(flags), ANNOUNCED),
        SD_BUS_PROPERTY("ChainId", "s", property_get_text, INFO(chain_id), CONSTANT),
        SD_BUS_PROPERTY("DiffId", "s", property_get_text, INFO(diff_id), CONSTANT),
        SD_BUS_PROPERTY("Parent", "o", get_layer_path, INFO(parent_id), ANNOUNCED),
        SD_BUS_PROPERTY("Source", "o", get_layer_path, INFO(source_id), CONSTANT),
        SD_BUS_PROPERTY("ImageId", "t", NULL, INFO(image_id), ANNOUNCED),
        SD_BUS_PROPERTY("Depth", "u", NULL, INFO(depth), ANNOUNCED),
        SD_BUS_PROPERTY("Labels", "a{ss}", get_labels_charged, 0, ANNOUNCED),
        SD_BUS_PROPERTY("Tags", "as", get_tags_charged, 0, ANNOUNCED),
        SD_BUS_PROPERTY("Size", "t", NULL, INFO(size), ANNOUNCED),
        SD_BUS_PROPERTY("Inodes", "t", NULL, INFO(inodes), ANNOUNCED),
        SD_BUS_PROPERTY("SizeLimit", "t", NULL, INFO(size_limit), CONSTANT),
        SD_BUS_PROPERTY("CreatedUSec", "t", NULL, INFO(created_usec), ANNOUNCED),
        SD_BUS_PROPERTY("UpdatedUSec", "t", NULL, INFO(updated_usec), ANNOUNCED),
        SD_BUS_PROPERTY("UsedUSec", "t", NULL, INFO(used_usec), 0),
        SD_BUS_PROPERTY("Holders", "a(uus)", get_holders_charged, 0, 0),
        SD_BUS_PROPERTY("Mounts", "a(tsu)", get_mounts_charged, 0, ANNOUNCED),
        SD_BUS_VTABLE_END,
};

int layer_append_properties(sd_bus_message *message, lamina_store *store, const struct lamina_info *info,
                            size_t *used, sd_bus_error *error)
{
        struct layer_object object = { .store = store, .info = *info, .used = *used };
        int r;

        r = reply_reserve(&object.used, FIXED_PROPERTIES_SIZE + strlen(info->name), error);
        if (r >= 0)
                r = message_append_properties(message, layer_vtable, &object, error);

        *used = object.used;
        return r;
}

/* sd-bus is done with one object before it looks for the next, so one buffer serves all. */
static int find_layer(_unused_ sd_bus *bus, const char *path, _unused_ const char *interface, void *userdata,
                      void **ret, _unused_ sd_bus_error *error)
{
        struct layer_object *object = userdata;
        uint64_t id = object_path_id(LAYERS_PATH, path);

        if (id == 0 || lamina_stat_id(object->store, id, &object->info) < 0)
                return 0;

        object->used = FIXED_PROPERTIES_SIZE + LAMINA_NAME_MAX;
        *ret = object;
        return 1;
}

int layer_objects_add(struct server *server, sd_bus *bus)
{
        if (!server->layer_object) {
                server->layer_object = malloc(sizeof(*server->layer_object));
                if (!server->layer_object)
                        return -ENOMEM;

                *server->layer_object = (struct layer_object){ .store = server->store,
                                                               .info.struct_size = sizeof(struct lamina_info),
                                                               .server = server };
        }
        return sd_bus_add_fallback_vtable(bus, NULL, LAYERS_PATH, LAYER_INTERFACE, layer_vtable, find_layer,
                                          server->layer_object);
}
