/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/options.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

int option_read_flag(struct call *call, const struct bus_option *option)
{
        int set, r = sd_bus_message_read(call->message, "b", &set);

        if (r >= 0 && set)
                *(uint64_t *) option->value |= option->flag;
        return r;
}

int option_read_basic(struct call *call, const struct bus_option *option)
{
        if (option->extra)
                *(uint64_t *) option->extra |= option->flag;
        return sd_bus_message_read_basic(call->message, option->signature[0], option->value);
}

/* Counts the items first, so that one allocation holds them, and a zeroed one after them. */
static int read_array(struct call *call, const struct bus_option *option, size_t item_size,
                      int (*read_item)(sd_bus_message *message, void *item))
{
        const char *item_signature = option->signature + 1;
        sd_bus_message *message = call->message;
        size_t count = 0;
        char *items;
        int r;

        r = sd_bus_message_enter_container(message, 'a', item_signature);
        for (; r >= 0 && sd_bus_message_at_end(message, false) == 0; count++)
                r = sd_bus_message_skip(message, item_signature);
        if (r < 0)
                return r;

        items = call_allocate(call, count + 1, item_size);
        if (!items)
                return -ENOMEM;

        r = sd_bus_message_rewind(message, false);
        for (size_t i = 0; i < count && r >= 0; i++)
                r = read_item(message, items + i * item_size);
        if (r < 0)
                return r;

        memcpy(option->value, &items, sizeof(items));
        *(size_t *) option->extra = count;
        return sd_bus_message_exit_container(message);
}

static int read_text(sd_bus_message *message, void *item)
{
        return sd_bus_message_read_basic(message, 's', item);
}

int option_read_texts(struct call *call, const struct bus_option *option)
{
        return read_array(call, option, sizeof(char *), read_text);
}

static int read_label(sd_bus_message *message, void *item)
{
        struct lamina_label *label = item;

        return sd_bus_message_read(message, "{ss}", &label->key, &label->value);
}

int option_read_labels(struct call *call, const struct bus_option *option)
{
        return read_array(call, option, sizeof(struct lamina_label), read_label);
}

static int read_id_range(sd_bus_message *message, void *item)
{
        struct lamina_id_range *range = item;

        return sd_bus_message_read(message, "(uuu)", &range->inside, &range->outside, &range->count);
}

int option_read_id_map(struct call *call, const struct bus_option *option)
{
        return read_array(call, option, sizeof(struct lamina_id_range), read_id_range);
}

static int read_init_file(sd_bus_message *message, void *item)
{
        struct lamina_init_file *file = item;
        uint32_t mode = 0;
        int r;

        r = sd_bus_message_enter_container(message, 'r', "suay");
        if (r >= 0)
                r = sd_bus_message_read(message, "su", &file->path, &mode);
        if (r >= 0)
                r = sd_bus_message_read_array(message, 'y', &file->data, &file->size);

        file->mode = mode;
        return r < 0 ? r : sd_bus_message_exit_container(message);
}

int option_read_init_files(struct call *call, const struct bus_option *option)
{
        return read_array(call, option, sizeof(struct lamina_init_file), read_init_file);
}

static const struct bus_option *find_option(const struct bus_option *table, const char *name)
{
        for (; table && table->name; table++)
                if (strcmp(table->name, name) == 0)
                        return table;
        return NULL;
}

/* Introspection cannot show the options, so the error does. */
static int refuse_option(struct call *call, const struct bus_option *table, const struct bus_option *common,
                         const char *name)
{
        const struct bus_option *const tables[] = { table, common };
        char known[512] = "";

        for (size_t i = 0; i < ELEMENTSOF(tables); i++)
                for (const struct bus_option *option = tables[i]; option && option->name; option++) {
                        size_t used = strlen(known);

                        (void) snprintf(known + used, sizeof(known) - used, "%s%s %s", used > 0 ? ", " : "",
                                        option->name, option->signature);
                }

        return call_fail(call, -EINVAL, "%s has no option \"%.64s\" (it has %s)",
                         sd_bus_message_get_member(call->message), name, known);
}

static bool is_integer(const char *signature)
{
        return signature[0] && !signature[1] && strchr("ynqiuxt", signature[0]);
}

/* Many bindings choose a number's type themselves, so any is taken whose value fits. */
static int read_integer(struct call *call, const struct bus_option *option, char type)
{
        union {
                uint8_t y;
                int16_t n;
                uint16_t q;
                int32_t i;
                uint32_t u;
                int64_t x;
        } given;
        int r = sd_bus_message_read_basic(call->message, type, &given);
        int64_t value;

        if (r < 0)
                return r;

        value = type == 'y'   ? given.y
                : type == 'n' ? given.n
                : type == 'q' ? given.q
                : type == 'i' ? (int64_t) given.i
                : type == 'u' ? (int64_t) given.u
                              : given.x;
        if (value < 0)
                return call_fail(call, -EINVAL, "the option \"%s\" cannot be %" PRId64, option->name, value);

        *(uint64_t *) option->value = (uint64_t) value;
        if (option->extra)
                *(uint64_t *) option->extra |= option->flag;
        return 0;
}

/* `seen` has a word for `common` and one for `table`, with a bit for each option. */
static int read_entry(struct call *call, const struct bus_option *table, const struct bus_option *common,
                      uint64_t seen[static 2])
{
        sd_bus_message *message = call->message;
        const struct bus_option *option;
        const char *name, *signature;
        uint64_t bit;
        bool own, converts;
        int r;

        r = sd_bus_message_read(message, "s", &name);
        if (r < 0)
                return r;

        own = find_option(table, name) != NULL;
        option = find_option(own ? table : common, name);
        if (!option)
                return refuse_option(call, table, common, name);

        bit = UINT64_C(1) << (option - (own ? table : common));
        if (seen[own] & bit)
                return call_fail(call, -EINVAL, "the option \"%s\" is given twice", name);
        seen[own] |= bit;

        r = sd_bus_message_peek_type(message, NULL, &signature);
        if (r < 0)
                return r;

        converts = strcmp(signature, option->signature) != 0;
        if (converts && !(strcmp(option->signature, "t") == 0 && is_integer(signature)))
                return call_fail(call, -EINVAL, "the option \"%s\" has the type %s, not %s", name,
                                 option->signature, signature);

        r = sd_bus_message_enter_container(message, 'v', signature);
        if (r >= 0)
                r = converts ? read_integer(call, option, signature[0]) : option->read(call, option);
        return r < 0 ? r : sd_bus_message_exit_container(message);
}

int call_read_options(struct call *call, const struct bus_option *table)
{
        const char *own_id = lamina_store_id(call->store), *store_id = own_id, *keyspace = "";
        uint64_t timeout_usec = 0, seen[2] = { 0 };
        const struct bus_option common[] = {
                OPTION_TEXT("store-id", store_id),
                OPTION_TEXT("keyspace", keyspace),
                OPTION_NUMBER("timeout-usec", timeout_usec),
                OPTION_SWITCH(call->job ? "tied" : NULL, call->tied),
                { 0 },
        };
        int r;

        r = sd_bus_message_enter_container(call->message, 'a', "{sv}");
        while (r >= 0 && (r = sd_bus_message_enter_container(call->message, 'e', "sv")) > 0) {
                r = read_entry(call, table, common, seen);
                if (r >= 0)
                        r = sd_bus_message_exit_container(call->message);
        }
        if (r < 0)
                return r;

        if (strcmp(store_id, own_id) != 0)
                return call_fail(call, -EREMOTE, "the service now has another store, %s",
                                 lamina_store_root(call->store));

        /* Opening a store takes one of its client slots, which is not for just anyone to use up. */
        if (!call->peer->trusted && !access_needs_consent(call->method->access))
                return *keyspace && call->method->access == ACCESS_METADATA
                               ? call_fail(call, -EACCES, "name a layer of another keyspace by its id")
                               : 0;

        return peer_open_store(call->peer, keyspace, timeout_usec, &call->store, &call->error);
}

int call_read_ref(struct call *call, const char **ret_ref, const struct bus_option *table)
{
        int r = sd_bus_message_read(call->message, "s", ret_ref);

        return r < 0 ? r : call_read_options(call, table);
}

/* Their files look regular, but what a read or a write does there depends on who makes it: here, root. */
static bool is_kernel_interface(const struct statfs *fs)
{
        static const uint32_t types[] = { PROC_SUPER_MAGIC,    SYSFS_MAGIC,   CGROUP_SUPER_MAGIC,
                                          CGROUP2_SUPER_MAGIC, DEBUGFS_MAGIC, TRACEFS_MAGIC,
                                          SECURITYFS_MAGIC,    SELINUX_MAGIC };

        for (size_t i = 0; i < ELEMENTSOF(types); i++)
                if ((uint32_t) fs->f_type == types[i])
                        return true;
        return false;
}

int call_read_stream(struct call *call, int access, int *ret_fd)
{
        struct statfs fs;
        struct stat st;
        int fd, flags, r;

        r = sd_bus_message_read(call->message, "h", &fd);
        if (r < 0)
                return r;

        flags = fcntl(fd, F_GETFL);
        if (flags < 0 || fstat(fd, &st) < 0 || fstatfs(fd, &fs) < 0)
                return -errno;

        if ((!S_ISREG(st.st_mode) && !S_ISFIFO(st.st_mode)) || is_kernel_interface(&fs))
                return call_fail(call, -EINVAL, "the descriptor is neither an ordinary file nor a pipe");
        if ((flags & O_PATH) || ((flags & O_ACCMODE) != access && (flags & O_ACCMODE) != O_RDWR))
                return call_fail(call, -EBADF, "the descriptor is not open for %s",
                                 access == O_RDONLY ? "reading" : "writing");

        *ret_fd = fd;
        return 0;
}
