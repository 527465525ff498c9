/* SPDX-License-Identifier: Apache-2.0 */
/* org.lamina.Registry1: creating, holding, labelling and removing layers. */
#include "bus/objects.h"
#include "bus/options.h"

static int reply_with_layer(struct call *call, lamina_layer *layer, bool hold)
{
        uint64_t id = lamina_layer_id(layer);
        int r = call_keep_layer(call, layer, hold);

        return r < 0 ? r : sd_bus_message_append(call->reply, "o", LAYER_PATH(id));
}

static int create_layer(struct call *call)
{
        struct lamina_create_options options = { .struct_size = sizeof(options) };
        int hold = false, r;
        const struct bus_option table[] = {
                OPTION_SWITCH("hold", hold),
                OPTION_FLAG("volatile", options.flags, LAMINA_CREATE_VOLATILE),
                OPTION_FLAG("ephemeral", options.flags, LAMINA_CREATE_EPHEMERAL),
                OPTION_FLAG("memory", options.flags, LAMINA_CREATE_MEMORY),
                OPTION_FLAG("view", options.flags, LAMINA_CREATE_VIEW),
                OPTION_LABELS("labels", options.labels, options.n_labels),
                OPTION_NUMBER("parent-id", options.parent_id),
                OPTION_NUMBER("size-limit", options.size_limit),
                OPTION_INIT_FILES("init-files", options.init_files, options.n_init_files),
                { 0 },
        };
        const char *name, *parent;
        lamina_layer *layer;

        r = sd_bus_message_read(call->message, "s", &name);
        if (r >= 0)
                r = call_read_ref(call, &parent, table);
        if (r < 0)
                return r;

        r = lamina_create(call->store, name, empty_to_null(parent), &options, &layer);
        return r < 0 ? call_library(call, r) : reply_with_layer(call, layer, hold);
}
CALL_HANDLER(create_layer, ACCESS_MANAGE)

/* A lookup takes no lock, so it needs no worker. */
static int on_get_layer(sd_bus_message *message, void *userdata, sd_bus_error *error)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        const struct server *server = userdata;
        const char *ref;
        int r;

        if (sd_bus_message_read(message, "s", &ref) < 0)
                return error_set(error, -EINVAL, "the ref is not valid text");

        r = lamina_stat(server->store, ref, &info);
        return r < 0 ? error_from_library(error, r)
                     : sd_bus_reply_method_return(message, "o", LAYER_PATH(info.id));
}

static int hold_layer(struct call *call)
{
        lamina_layer *layer;
        const char *ref;
        uint64_t id = 0;
        int r;

        r = call_read_ref(call, &ref, (struct bus_option[]){ OPTION_NUMBER("id", id), { 0 } });
        if (r >= 0)
                r = call_get_layer(call, ref, id, &layer);
        return r < 0 ? r : reply_with_layer(call, TAKE_PTR(call->layer), true);
}
CALL_HANDLER(hold_layer, ACCESS_MANAGE)

/* Giving back what one holds needs no consent. */
static int release_layer(struct call *call)
{
        const char *path;
        struct peer_resource *resource;
        int r;

        r = sd_bus_message_read(call->message, "o", &path);
        if (r < 0)
                return r;

        resource = peer_resources_take_layer(&call->peer->resources, object_path_id(LAYERS_PATH, path));
        if (!resource)
                return call_fail(call, -ENOENT, "this connection holds no handle of %.64s", path);
        return call_library(call, peer_resource_put(resource));
}
CALL_HANDLER(release_layer, ACCESS_OWN)

static int remove_layer(struct call *call)
{
        struct lamina_remove_options options = { .struct_size = sizeof(options) };
        const struct bus_option table[] = {
                OPTION_NUMBER("id", options.id),
                OPTION_FLAG("force", options.flags, LAMINA_REMOVE_FORCE),
                OPTION_FLAG("childless", options.flags, LAMINA_REMOVE_CHILDLESS),
                OPTION_FLAG("unused", options.flags, LAMINA_REMOVE_UNUSED),
                { 0 },
        };
        const char *ref;
        int r = call_read_ref(call, &ref, table);

        return r < 0 ? r : call_library(call, lamina_remove(call->store, empty_to_null(ref), &options));
}
CALL_HANDLER(remove_layer, ACCESS_MANAGE)

static int change_labels(struct call *call, bool by_ref)
{
        const struct lamina_label *given = NULL;
        const char *const *deleted = NULL;
        size_t n_given = 0, n_deleted = 0;
        uint64_t id = 0, flags = 0;
        const struct bus_option table[] = {
                OPTION_NUMBER("id", id),
                OPTION_FLAG("replace", flags, LAMINA_LABELS_REPLACE),
                OPTION_TEXTS("delete", deleted, n_deleted),
                { 0 },
        };
        struct lamina_label *labels;
        const char *ref;
        int r;

        r = sd_bus_message_read(call->message, "s", &ref);
        if (r >= 0)
                r = option_read_labels(call, &(struct bus_option) OPTION_LABELS("labels", given, n_given));
        if (r >= 0)
                r = call_read_options(call, table);
        if (r >= 0 && by_ref && id != 0)
                r = call_fail(call, -EINVAL, "this method takes a ref, and no id");
        if (r >= 0 && !by_ref)
                r = call_find_layer(call, ref, id, &id);
        if (r < 0)
                return r;

        labels = call_allocate(call, n_deleted + n_given, sizeof(*labels));
        if (!labels)
                return -ENOMEM;
        for (size_t i = 0; i < n_deleted; i++)
                labels[i].key = deleted[i];
        for (size_t i = 0; i < n_given; i++)
                labels[n_deleted + i] = given[i];

        return call_library(
                call, by_ref ? lamina_set_labels_ref(call->store, ref, labels, n_deleted + n_given, flags)
                             : lamina_set_labels(call->store, id, labels, n_deleted + n_given, flags));
}

static int set_labels(struct call *call)
{
        return change_labels(call, false);
}
CALL_HANDLER(set_labels, ACCESS_MANAGE)

static int set_labels_by_ref(struct call *call)
{
        return change_labels(call, true);
}
CALL_HANDLER(set_labels_by_ref, ACCESS_MANAGE)

static int seal_layer(struct call *call)
{
        struct lamina_snapshot_options options = { .struct_size = sizeof(options) };
        uint64_t id = 0;
        const struct bus_option table[] = {
                OPTION_NUMBER("id", id),
                OPTION_LABELS("labels", options.labels, options.n_labels),
                { 0 },
        };
        const char *ref, *name;
        lamina_layer *layer;
        int r;

        r = sd_bus_message_read(call->message, "ss", &ref, &name);
        if (r >= 0)
                r = call_read_options(call, table);
        if (r >= 0)
                r = call_use_layer(call, ref, id, &layer);
        return r < 0 ? r : call_library(call, lamina_seal(layer, name, &options));
}
CALL_HANDLER(seal_layer, ACCESS_MANAGE)

static int alias_layer(struct call *call)
{
        struct lamina_snapshot_options options = { .struct_size = sizeof(options) };
        const char *ref, *name, *parent = NULL;
        uint64_t id = 0;
        const struct bus_option table[] = {
                OPTION_NUMBER("id", id),
                OPTION_TEXT("parent", parent),
                OPTION_LABELS("labels", options.labels, options.n_labels),
                { 0 },
        };
        int r;

        r = sd_bus_message_read(call->message, "ss", &ref, &name);
        if (r >= 0)
                r = call_read_options(call, table);
        if (r >= 0)
                r = call_find_layer(call, ref, id, &id);
        return r < 0 ? r : call_library(call, lamina_alias(call->store, name, parent, id, &options));
}
CALL_HANDLER(alias_layer, ACCESS_MANAGE)

static int get_usage(struct call *call)
{
        uint64_t id = 0, size, inodes;
        const char *ref;
        int r;

        r = call_read_ref(call, &ref, (struct bus_option[]){ OPTION_NUMBER("id", id), { 0 } });
        if (r >= 0)
                r = call_find_layer(call, ref, id, &id);
        if (r < 0)
                return r;

        r = lamina_usage(call->store, id, &size, &inodes);
        return r < 0 ? call_library(call, r) : sd_bus_message_append(call->reply, "tt", size, inodes);
}
CALL_HANDLER(get_usage, ACCESS_METADATA)

static int get_directories(struct call *call)
{
        _cleanup_free_ struct lamina_directories *found = NULL;
        lamina_layer *layer;
        const char *ref;
        uint64_t id = 0;
        int r;

        r = call_read_ref(call, &ref, (struct bus_option[]){ OPTION_NUMBER("id", id), { 0 } });
        if (r >= 0)
                r = call_use_layer(call, ref, id, &layer);
        if (r >= 0)
                r = call_library(call, lamina_layer_directories(layer, &found));
        if (r >= 0)
                r = sd_bus_message_append(call->reply, "ss", PLAIN(found->upper ?: ""),
                                          PLAIN(found->work ?: ""));
        if (r < 0)
                return r;

        r = sd_bus_message_open_container(call->reply, 'a', "s");
        for (size_t i = 0; i < found->n_lowers && r >= 0; i++)
                r = sd_bus_message_append(call->reply, "s", PLAIN(found->lowers[i]));
        if (r >= 0)
                r = sd_bus_message_close_container(call->reply);
        return r < 0 ? r : sd_bus_message_append(call->reply, "b", found->user_xattr != 0);
}
CALL_HANDLER(get_directories, ACCESS_MOUNT)

const sd_bus_vtable layer_methods_vtable[] = {
        SD_BUS_VTABLE_START(0),
        METHOD("CreateLayer", ("s", name, "s", parent, "a{sv}", options), ("o", layer), on_create_layer),
        METHOD("GetLayer", ("s", ref), ("o", layer), on_get_layer),
        METHOD("HoldLayer", ("s", ref, "a{sv}", options), ("o", layer), on_hold_layer),
        METHOD("ReleaseLayer", ("o", layer), (NULL), on_release_layer),
        METHOD("RemoveLayer", ("s", ref, "a{sv}", options), (NULL), on_remove_layer),
        METHOD("SetLabelsByRef", ("s", ref, "a{ss}", labels, "a{sv}", options), (NULL), on_set_labels_by_ref),
        METHOD("SetLabels", ("s", ref, "a{ss}", labels, "a{sv}", options), (NULL), on_set_labels),
        METHOD("SealLayer", ("s", ref, "s", name, "a{sv}", options), (NULL), on_seal_layer),
        METHOD("AliasLayer", ("s", ref, "s", name, "a{sv}", options), (NULL), on_alias_layer),
        METHOD("GetUsage", ("s", ref, "a{sv}", options), ("t", size, "t", inodes), on_get_usage),
        METHOD("GetDirectories", ("s", ref, "a{sv}", options),
               ("s", upper, "s", work, "as", lowers, "b", user_xattr), on_get_directories),
        SD_BUS_VTABLE_END,
};
