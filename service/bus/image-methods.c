/* SPDX-License-Identifier: Apache-2.0 */
/* org.lamina.Registry1: images and tags. */
#include "bus/objects.h"
#include "bus/options.h"

static int create_image(struct call *call)
{
        uint64_t id = 0, flags = 0, image_id;
        const struct bus_option table[] = {
                OPTION_NUMBER("id", id),
                OPTION_FLAG("no-sync", flags, LAMINA_IMAGE_NO_SYNC),
                OPTION_FLAG("pulled", flags, LAMINA_IMAGE_PULLED),
                { 0 },
        };
        lamina_layer *top = NULL;
        const void *config;
        const char *ref;
        size_t size;
        int r;

        r = sd_bus_message_read(call->message, "s", &ref);
        if (r >= 0)
                r = sd_bus_message_read_array(call->message, 'y', &config, &size);
        if (r >= 0)
                r = call_read_options(call, table);
        if (r >= 0 && (*ref || id != 0))
                r = call_use_layer(call, ref, id, &top);
        if (r < 0)
                return r;

        r = lamina_image_create(call->store, top, size > 0 ? config : NULL, size, flags, &image_id);
        return r < 0 ? call_library(call, r) : sd_bus_message_append(call->reply, "t", image_id);
}
CALL_HANDLER(create_image, ACCESS_MANAGE)

static int tag_image(struct call *call)
{
        const char *ref, *name;
        int r;

        r = sd_bus_message_read(call->message, "ss", &ref, &name);
        if (r >= 0)
                r = call_read_options(call, NULL);
        return r < 0 ? r : call_library(call, lamina_tag(call->store, ref, name));
}
CALL_HANDLER(tag_image, ACCESS_MANAGE)

static int find_image(struct call *call, const char *ref, uint64_t id, struct lamina_image_info *image)
{
        int r = *ref ? lamina_image_stat(call->store, ref, image)
                     : lamina_image_stat_id(call->store, id, image);

        if (r >= 0 && id != 0 && id != image->id)
                return call_fail(call, -ESTALE, "\"%s\" is now another image", ref);
        return call_library(call, r);
}

static int read_image(struct call *call, struct lamina_image_info *image)
{
        const char *ref;
        uint64_t id = 0;
        int r;

        r = call_read_ref(call, &ref, (struct bus_option[]){ OPTION_NUMBER("id", id), { 0 } });
        return r < 0 ? r : find_image(call, ref, id, image);
}

static int reply_bytes(struct call *call, const char *data, size_t size)
{
        int r = reply_reserve(&call->reply_size, size, &call->error);

        return r < 0 ? r : sd_bus_message_append_array(call->reply, 'y', data, size);
}

static int get_image(struct call *call)
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        sd_bus_message *reply = call->reply;
        int r;

        r = read_image(call, &image);
        if (r >= 0)
                r = sd_bus_message_append(reply, "tsottt", image.id, image.digest, LAYER_PATH(image.layer_id),
                                          image.size, image.created_usec, image.used_usec);
        if (r >= 0)
                r = message_append_tags(reply, call->store, image.id, &call->reply_size, &call->error);
        return r < 0 ? r
                     : message_append_labels(reply, call->store, image.id, &call->reply_size, &call->error);
}
CALL_HANDLER(get_image, ACCESS_METADATA, .is_large = true)

static int get_image_config(struct call *call)
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        _cleanup_free_ char *config = NULL;
        size_t size = 0;
        int r;

        r = read_image(call, &image);
        if (r >= 0)
                r = call_library(call, lamina_image_config(call->store, image.id, &config, &size));
        return r < 0 ? r : reply_bytes(call, config, size);
}
CALL_HANDLER(get_image_config, ACCESS_READ)

static int get_layer_config(struct call *call)
{
        _cleanup_free_ char *config = NULL;
        lamina_layer *layer;
        const char *ref;
        uint64_t id = 0;
        size_t size = 0;
        int r;

        r = call_read_ref(call, &ref, (struct bus_option[]){ OPTION_NUMBER("id", id), { 0 } });
        if (r >= 0)
                r = call_use_layer(call, ref, id, &layer);
        if (r >= 0)
                r = call_library(call,
                                 lamina_layer_config(call->store, lamina_layer_id(layer), &config, &size));
        return r < 0 ? r : reply_bytes(call, config, size);
}
CALL_HANDLER(get_layer_config, ACCESS_READ)

static int get_image_identity(struct call *call)
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        char platform[LAMINA_PLATFORM_SIZE];
        int r;

        r = read_image(call, &image);
        if (r >= 0)
                r = call_library(call, lamina_image_platform(call->store, image.id, platform));
        return r < 0 ? r
                     : sd_bus_message_append(call->reply, "sss", platform, image.manifest_digest,
                                             image.index_digest);
}
CALL_HANDLER(get_image_identity, ACCESS_METADATA)

static int add_image_manifest(struct call *call)
{
        struct lamina_manifest_options options = { .struct_size = sizeof(options) };
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        size_t size, n_tags;
        uint64_t id = 0;
        const struct bus_option table[] = {
                OPTION_NUMBER("id", id),
                OPTION_TEXT("repository", options.repository),
                OPTION_TEXTS("tags", options.tags, n_tags),
                { 0 },
        };
        const void *manifest;
        const char *ref;
        int r;

        r = sd_bus_message_read(call->message, "s", &ref);
        if (r >= 0)
                r = sd_bus_message_read_array(call->message, 'y', &manifest, &size);
        if (r >= 0)
                r = sd_bus_message_read_array(call->message, 'y', &options.index, &options.index_size);
        if (r >= 0)
                r = call_read_options(call, table);
        if (r >= 0)
                r = find_image(call, ref, id, &image);
        return r < 0 ? r
                     : call_library(call, lamina_image_add_manifest(call->store, image.id, manifest, size,
                                                                    &options));
}
CALL_HANDLER(add_image_manifest, ACCESS_MANAGE)

static int get_image_manifest(struct call *call)
{
        _cleanup_free_ char *manifest = NULL;
        const char *digest;
        size_t size = 0;
        int r;

        r = sd_bus_message_read(call->message, "s", &digest);
        if (r >= 0)
                r = call_read_options(call, NULL);
        if (r >= 0)
                r = call_library(call, lamina_image_manifest(call->store, digest, &manifest, &size));
        return r < 0 ? r : reply_bytes(call, manifest, size);
}
CALL_HANDLER(get_image_manifest, ACCESS_READ)

static int set_image_pushed(struct call *call)
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        int r = read_image(call, &image);

        return r < 0 ? r : call_library(call, lamina_image_set_pushed(call->store, image.id));
}
CALL_HANDLER(set_image_pushed, ACCESS_MANAGE)

const sd_bus_vtable image_methods_vtable[] = {
        SD_BUS_VTABLE_START(0),
        METHOD("SetImagePushed", ("s", ref, "a{sv}", options), (NULL), on_set_image_pushed),
        METHOD("CreateImage", ("s", top, "ay", config, "a{sv}", options), ("t", id), on_create_image),
        METHOD("TagImage", ("s", ref, "s", name, "a{sv}", options), (NULL), on_tag_image),
        METHOD("GetImage", ("s", ref, "a{sv}", options),
               ("t", id, "s", digest, "o", top, "t", size, "t", created_usec, "t", used_usec, "as", tags,
                "a{ss}", labels),
               on_get_image),
        METHOD("GetImageConfig", ("s", ref, "a{sv}", options), ("ay", config), on_get_image_config),
        METHOD("GetLayerConfig", ("s", ref, "a{sv}", options), ("ay", config), on_get_layer_config),
        METHOD("GetImageIdentity", ("s", ref, "a{sv}", options), ("s", platform, "s", manifest, "s", index),
               on_get_image_identity),
        METHOD("AddImageManifest", ("s", ref, "ay", manifest, "ay", index, "a{sv}", options), (NULL),
               on_add_image_manifest),
        METHOD("GetImageManifest", ("s", digest, "a{sv}", options), ("ay", manifest), on_get_image_manifest),
        SD_BUS_VTABLE_END,
};
