/* SPDX-License-Identifier: Apache-2.0 */
/* Reading the service's replies, whose signatures request.c has checked. */
#include <string.h>

#include "common/cleanup.h"
#include "remote/request.h"

void reply_read(DBusMessageIter *next, void *ret)
{
        sym_dbus_message_iter_get_basic(next, ret);
        (void) sym_dbus_message_iter_next(next);
}

bool reply_enter(DBusMessageIter *next, DBusMessageIter *ret)
{
        if (reply_at_end(next))
                return false;

        sym_dbus_message_iter_recurse(next, ret);
        (void) sym_dbus_message_iter_next(next);
        return true;
}

uint64_t layer_id_from_path(const char *path)
{
        return strtoull(strrchr(path, '/') + 1, NULL, 10);
}

static bool find_value(const struct reply *reply, const char *key, DBusMessageIter *ret)
{
        DBusMessageIter dictionary = reply->next, entries, entry;
        const char *name;

        reply_enter(&dictionary, &entries);
        while (reply_enter(&entries, &entry)) {
                reply_read(&entry, &name);
                if (strcmp(name, key) == 0) {
                        sym_dbus_message_iter_recurse(&entry, ret);
                        return true;
                }
        }
        return false;
}

bool reply_lookup(const struct reply *reply, const char *key, int type, void *ret)
{
        DBusMessageIter value;

        if (!find_value(reply, key, &value) || sym_dbus_message_iter_get_arg_type(&value) != type)
                return false;

        reply_read(&value, ret);
        return true;
}

bool reply_lookup_array(const struct reply *reply, const char *key, const char *signature,
                        DBusMessageIter *ret)
{
        DBusMessageIter value;
        char *found;
        bool matches;

        if (!find_value(reply, key, &value))
                return false;

        found = sym_dbus_message_iter_get_signature(&value);
        matches = found && strcmp(found, signature) == 0;
        sym_dbus_free(found);
        if (matches)
                sym_dbus_message_iter_recurse(&value, ret);
        return matches;
}

const char **reply_read_texts(DBusMessageIter *next, size_t *ret_n)
{
        size_t count = (size_t) sym_dbus_message_iter_get_element_count(next);
        const char **texts = calloc(count + 1, sizeof(*texts));
        DBusMessageIter items;

        reply_enter(next, &items);
        for (size_t i = 0; texts && i < count; i++)
                reply_read(&items, &texts[i]);

        if (ret_n)
                *ret_n = count;
        return texts;
}
