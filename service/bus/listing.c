/* SPDX-License-Identifier: Apache-2.0 */
/* org.lamina.Registry1: lists, a page at a time. The cursor is the library's, so the service keeps no state.
 */
#include "bus/call.h"
#include "bus/objects.h"

/* No item is larger than 2 KiB, so a page always fits in a message. */
#define ITEM_SIZE_USUAL 256
#define PAGE_DEFAULT 1024
#define PAGE_MAX 4096

/* Appends the item at the cursor, and returns 0 only at the end. */
typedef int (*append_next_fn)(struct call *call, uint64_t *cursor);

static int append_page(struct call *call, const char *item_signature, append_next_fn append_next)
{
        uint64_t cursor;
        uint32_t limit;
        int r, more = 1;

        r = sd_bus_message_read(call->message, "tu", &cursor, &limit);
        if (r < 0)
                return r;
        if (limit > PAGE_MAX)
                return call_fail(call, -EMSGSIZE, "a page has at most %d items, not %u", PAGE_MAX, limit);

        r = sd_bus_message_open_container(call->reply, 'a', item_signature);
        if (r < 0)
                return r;
        for (uint32_t left = limit ?: PAGE_DEFAULT; left > 0 && more > 0; left--) {
                more = append_next(call, &cursor);
                call->reply_size += ITEM_SIZE_USUAL;
        }
        if (more < 0)
                return more;

        r = sd_bus_message_close_container(call->reply);
        return r < 0 ? r : sd_bus_message_append(call->reply, "t", more > 0 ? cursor : 0);
}

/* `next` is a call of one of the library's iterators; the rest is evaluated if it gave an item. */
#define APPEND_ITEM(call, next, ...)                                                                         \
        ({                                                                                                   \
                int found_ = call_library(call, next);                                                       \
                int appended_ = found_ > 0 ? sd_bus_message_append((call)->reply, __VA_ARGS__) : 0;          \
                appended_ < 0 ? appended_ : found_;                                                          \
        })

static int next_layer(struct call *call, uint64_t *cursor)
{
        struct lamina_info layer = { .struct_size = sizeof(layer) };

        return APPEND_ITEM(call, lamina_layer_next(call->store, LAMINA_LIST_ALL_KEYSPACES, cursor, &layer),
                           "(ssso)", PLAIN(layer.name), PLAIN(layer.keyspace), lamina_kind_name(layer.kind),
                           LAYER_PATH(layer.id));
}

static int list_layers(struct call *call)
{
        return append_page(call, "(ssso)", next_layer);
}
CALL_HANDLER(list_layers, ACCESS_METADATA, .is_large = true)

static int next_image(struct call *call, uint64_t *cursor)
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };

        return APPEND_ITEM(call, lamina_image_next(call->store, cursor, &image), "(tsot)", image.id,
                           image.digest, LAYER_PATH(image.layer_id), image.size);
}

static int list_images(struct call *call)
{
        return append_page(call, "(tsot)", next_image);
}
CALL_HANDLER(list_images, ACCESS_METADATA, .is_large = true)

static int next_tag(struct call *call, uint64_t *cursor)
{
        struct lamina_tag_info tag = { .struct_size = sizeof(tag) };

        return APPEND_ITEM(call, lamina_tag_next(call->store, cursor, &tag), "(sto)", PLAIN(tag.name),
                           tag.image_id, LAYER_PATH(tag.layer_id));
}

static int list_tags(struct call *call)
{
        return append_page(call, "(sto)", next_tag);
}
CALL_HANDLER(list_tags, ACCESS_METADATA, .is_large = true)

static int next_client(struct call *call, uint64_t *cursor)
{
        struct lamina_client_info client = { .struct_size = sizeof(client) };

        return APPEND_ITEM(call, lamina_client_next(call->store, cursor, &client), "(uust)",
                           (uint32_t) client.pid, (uint32_t) client.uid, PLAIN(client.command),
                           client.attached_usec);
}

static int list_clients(struct call *call)
{
        return append_page(call, "(uust)", next_client);
}
CALL_HANDLER(list_clients, ACCESS_METADATA, .is_large = true)

static int next_lock(struct call *call, uint64_t *cursor)
{
        struct lamina_lock_info lock = { .struct_size = sizeof(lock) };

        return APPEND_ITEM(call, lamina_lock_next(call->store, cursor, &lock), "(tsssbust)", lock.object,
                           PLAIN(lock.type), PLAIN(lock.operation), PLAIN(lock.name),
                           !!(lock.flags & LAMINA_LOCK_WAITING), (uint32_t) lock.pid, PLAIN(lock.command),
                           lock.age_usec);
}

static int list_locks(struct call *call)
{
        return append_page(call, "(tsssbust)", next_lock);
}
CALL_HANDLER(list_locks, ACCESS_METADATA, .is_large = true)

#define LIST_METHOD(member, signature, items, handler)                                                       \
        METHOD(member, ("t", cursor, "u", limit), (signature, items, "t", next_cursor), handler)

const sd_bus_vtable listing_vtable[] = {
        SD_BUS_VTABLE_START(0),
        LIST_METHOD("ListLayers", "a(ssso)", layers, on_list_layers),
        LIST_METHOD("ListImages", "a(tsot)", images, on_list_images),
        LIST_METHOD("ListTags", "a(sto)", tags, on_list_tags),
        LIST_METHOD("ListClients", "a(uust)", clients, on_list_clients),
        LIST_METHOD("ListLocks", "a(tsssbust)", locks, on_list_locks),
        SD_BUS_VTABLE_END,
};
