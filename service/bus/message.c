/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/message.h"
#include "common/utf8.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* The most that a length, a NUL and padding add to a value. */
#define VALUE_OVERHEAD 12

const char *object_path(const char *prefix, uint64_t id, char buffer[static OBJECT_PATH_SIZE])
{
        if (id == 0)
                return "/";

        (void) snprintf(buffer, OBJECT_PATH_SIZE, "%s/%" PRIu64, prefix, id);
        return buffer;
}

uint64_t object_path_id(const char *prefix, const char *path)
{
        uint64_t id = strtoull(strrchr(path, '/') + 1, NULL, 10);

        return strcmp(path, OBJECT_PATH(prefix, id)) == 0 ? id : 0;
}

const char *text_plain(const char *text, char buffer[static LAMINA_PATH_SIZE])
{
        (void) utf8_escape(buffer, LAMINA_PATH_SIZE, text);
        return buffer;
}

int error_set(sd_bus_error *error, int code, const char *format, ...)
{
        char name[LAMINA_BUS_ERROR_SIZE], message[LAMINA_PATH_SIZE];
        va_list arguments;

        va_start(arguments, format);
        (void) vsnprintf(message, sizeof(message), format, arguments);
        va_end(arguments);

        sd_bus_error_free(error);
        (void) sd_bus_error_set(error, lamina_bus_error_name(code, name), PLAIN(message));
        return code;
}

int error_from_library(sd_bus_error *error, int result)
{
        return result < 0 ? error_set(error, result, "%s", lamina_last_error()) : result;
}

int reply_reserve(size_t *used, size_t size, sd_bus_error *error)
{
        *used += size + VALUE_OVERHEAD;
        if (*used > LAMINA_BUS_MESSAGE_MAX)
                return error_set(
                        error, -EMSGSIZE,
                        "the reply would exceed %d MiB (page through ListLayers, or use OpenSegment)",
                        LAMINA_BUS_MESSAGE_MAX >> 20);
        return 0;
}

/* Here and for tags, something that was deleted since it was found just has none. */
int message_append_labels(sd_bus_message *message, lamina_store *store, uint64_t id, size_t *used,
                          sd_bus_error *error)
{
        _cleanup_free_ struct lamina_label *labels = NULL;
        size_t n_labels = 0;
        int r;

        r = lamina_get_labels(store, id, &labels, &n_labels);
        if (r < 0 && r != -ENOENT)
                return error_from_library(error, r);

        r = sd_bus_message_open_container(message, 'a', "{ss}");
        for (size_t i = 0; i < n_labels && r >= 0; i++) {
                r = reply_reserve(used, strlen(labels[i].key) + strlen(labels[i].value) + VALUE_OVERHEAD,
                                  error);
                if (r >= 0)
                        r = sd_bus_message_append(message, "{ss}", labels[i].key, labels[i].value);
        }
        return r < 0 ? r : sd_bus_message_close_container(message);
}

int message_append_tags(sd_bus_message *message, lamina_store *store, uint64_t id, size_t *used,
                        sd_bus_error *error)
{
        _cleanup_free_ char **tags = NULL;
        int r;

        r = lamina_get_tags(store, id, &tags);
        if (r < 0 && r != -ENOENT)
                return error_from_library(error, r);

        for (char **tag = tags; tag && *tag; tag++) {
                r = reply_reserve(used, strlen(*tag), error);
                if (r < 0)
                        return r;
        }
        return sd_bus_message_append_strv(message, tags);
}

int property_get_text(GETTER_PARAMETERS)
{
        return sd_bus_message_append(reply, "s", PLAIN(userdata));
}

int message_open_entry(sd_bus_message *message, const char *name, const char *signature)
{
        int r = sd_bus_message_open_container(message, 'e', "sv");

        if (r >= 0)
                r = sd_bus_message_append_basic(message, 's', name);
        return r < 0 ? r : sd_bus_message_open_container(message, 'v', signature);
}

int message_close_entry(sd_bus_message *message)
{
        int r = sd_bus_message_close_container(message);

        return r < 0 ? r : sd_bus_message_close_container(message);
}

/* A call may leave out the interface, which sd_bus_message_is_method_call() would not match. */
bool message_is_call_of(sd_bus_message *message, const char *interface, const char *member)
{
        return sd_bus_message_is_method_call(
                       message, sd_bus_message_get_interface(message) ? interface : NULL, member) > 0;
}

/* Does for one entry of the table what sd-bus does, which only the loop's thread may ask it to. */
static int append_property(sd_bus_message *message, const sd_bus_vtable *entry, void *object,
                           sd_bus_error *error)
{
        const char *name = entry->x.property.member, *signature = entry->x.property.signature;
        void *value = (char *) object + entry->x.property.offset;
        int r;

        r = message_open_entry(message, name, signature);
        if (r < 0)
                return r;

        if (entry->x.property.get)
                r = entry->x.property.get(NULL, NULL, NULL, name, message, value, error);
        else
                r = sd_bus_message_append_basic(message, signature[0], value);
        return r < 0 ? r : message_close_entry(message);
}

int message_append_properties(sd_bus_message *message, const sd_bus_vtable *vtable, void *object,
                              sd_bus_error *error)
{
        int r = sd_bus_message_open_container(message, 'a', "{sv}");

        for (; r >= 0 && vtable->type != _SD_BUS_VTABLE_END; vtable++)
                if (vtable->type == _SD_BUS_VTABLE_PROPERTY)
                        r = append_property(message, vtable, object, error);
        return r < 0 ? r : sd_bus_message_close_container(message);
}
