/* SPDX-License-Identifier: Apache-2.0 */
/* org.lamina.Registry1: checking, disk space and settings. */
#include <string.h>

#include "bus/job.h"
#include "bus/objects.h"
#include "bus/options.h"

#define FINDING "(tsssb)"
#define ITEM "(tbbbtttsas)"

/* A list that would not fit is cut, since the work is done by then; the counts beside it stay whole. */
static bool has_room(struct call *call, size_t size)
{
        return call->list_result >= 0 && reply_reserve(&call->reply_size, size, NULL) >= 0;
}

static void append_finding(void *userdata, const struct lamina_finding *finding)
{
        const char *subject = PLAIN(finding->subject), *message = PLAIN(finding->message);
        struct call *call = userdata;

        if (has_room(call, 64 + strlen(subject) + strlen(message)))
                call->list_result =
                        sd_bus_message_append(job_results(call->job), FINDING, finding->id, finding->type,
                                              subject, message, !!(finding->flags & LAMINA_FINDING_REPAIRED));
}

static int check_store(struct call *call)
{
        struct lamina_check_options options = { .struct_size = sizeof(options),
                                                .finding = append_finding,
                                                .progress = job_progress,
                                                .userdata = call };
        const struct bus_option table[] = {
                OPTION_FLAG("deep", options.flags, LAMINA_CHECK_DEEP),
                OPTION_FLAG("repair", options.flags, LAMINA_CHECK_REPAIR),
                { 0 },
        };
        struct lamina_check_result result = { .struct_size = sizeof(result) };
        int r;

        r = call_read_options(call, table);
        if (r >= 0)
                r = job_begin_list(call, "findings", "a" FINDING);
        if (r >= 0)
                r = job_end_list(call, lamina_check(call->store, &options, &result));
        if (r < 0)
                return r;

        return sd_bus_message_append(job_results(call->job), "{sv}{sv}{sv}", "checked", "t", result.n_checked,
                                     "problems", "t", result.n_problems, "repaired", "t", result.n_repaired);
}
CALL_HANDLER(check_store, ACCESS_MANAGE, .is_job = true)

static void append_item(void *userdata, const struct lamina_space_item *item)
{
        struct call *call = userdata;
        sd_bus_message *message = call->job ? job_results(call->job) : call->reply;
        size_t size = 64 + LAMINA_DIGEST_SIZE;
        int r;

        for (const char *const *tag = item->tags; *tag; tag++)
                size += 8 + strlen(*tag);
        if (!has_room(call, size))
                return;

        r = sd_bus_message_open_container(message, 'r', "tbbbtttsas");
        if (r >= 0)
                r = sd_bus_message_append(message, "tbbbttts", item->id, !!(item->flags & LAMINA_SPACE_IMAGE),
                                          !!(item->flags & LAMINA_SPACE_IN_USE),
                                          !!(item->flags & LAMINA_SPACE_KEEP), item->size, item->own_size,
                                          item->used_usec, item->digest);
        if (r >= 0)
                r = sd_bus_message_append_strv(message, (char **) item->tags);
        call->list_result = r < 0 ? r : sd_bus_message_close_container(message);
}

static int prune_store(struct call *call)
{
        struct lamina_prune_options options = { .struct_size = sizeof(options),
                                                .evicted = append_item,
                                                .progress = job_progress,
                                                .userdata = call };
        const struct bus_option table[] = {
                OPTION_FLAG("dry-run", options.flags, LAMINA_PRUNE_DRY_RUN),
                OPTION_FLAGGED_NUMBER("keep-bytes", options.keep_bytes, options.flags,
                                      LAMINA_PRUNE_KEEP_BYTES),
                OPTION_FLAGGED_NUMBER("unused-usec", options.unused_usec, options.flags,
                                      LAMINA_PRUNE_UNUSED_FOR),
                { 0 },
        };
        struct lamina_prune_result result = { .struct_size = sizeof(result) };
        int r;

        r = call_read_options(call, table);
        if (r >= 0)
                r = job_begin_list(call, "items", "a" ITEM);
        if (r >= 0)
                r = job_end_list(call, lamina_prune(call->store, &options, &result));
        if (r < 0)
                return r;

        return sd_bus_message_append(job_results(call->job), "{sv}{sv}{sv}", "evicted", "t", result.n_evicted,
                                     "freed-size", "t", result.freed_size, "remaining-size", "t",
                                     result.remaining_size);
}
CALL_HANDLER(prune_store, ACCESS_MANAGE, .is_job = true)

static int get_space(struct call *call)
{
        struct lamina_space space = { .struct_size = sizeof(space) };
        int r;

        r = sd_bus_message_open_container(call->reply, 'a', ITEM);
        if (r >= 0)
                r = call_library(call, lamina_store_space(call->store, append_item, call, &space));
        if (r >= 0)
                r = call->list_result < 0 ? call->list_result
                                          : reply_reserve(&call->reply_size, 0, &call->error);
        if (r >= 0)
                r = sd_bus_message_close_container(call->reply);
        if (r < 0)
                return r;

        return sd_bus_message_append(call->reply, "ttttttt", space.size, space.shared_size,
                                     space.reclaimable_size, space.total_bytes, space.free_bytes,
                                     space.total_inodes, space.free_inodes);
}
CALL_HANDLER(get_space, ACCESS_METADATA, .is_large = true)

static int get_saved_space(struct call *call)
{
        struct lamina_space space = { .struct_size = sizeof(space) };
        int r = call_library(call, lamina_store_space(call->store, NULL, NULL, &space));

        return r < 0 ? r : sd_bus_message_append(call->reply, "t", space.saved_size);
}
CALL_HANDLER(get_saved_space, ACCESS_METADATA, .is_large = true)

static int convert_store(struct call *call)
{
        const struct lamina_convert_options options = { .struct_size = sizeof(options),
                                                        .progress = job_progress,
                                                        .userdata = call };
        struct lamina_convert_result result = { .struct_size = sizeof(result) };
        int r;

        r = call_read_options(call, NULL);
        if (r >= 0)
                r = job_begin(call);
        if (r >= 0)
                r = call_library(call, lamina_convert(call->store, &options, &result));
        if (r < 0)
                return r;

        return sd_bus_message_append(job_results(call->job), "{sv}{sv}", "converted", "t", result.n_converted,
                                     "remaining", "t", result.n_remaining);
}
CALL_HANDLER(convert_store, ACCESS_MANAGE, .is_job = true)

static int get_setting(struct call *call)
{
        const char *name;
        uint64_t value;
        int r;

        r = sd_bus_message_read(call->message, "s", &name);
        if (r >= 0)
                r = call_library(call, lamina_get_setting(call->store, name, &value));
        return r < 0 ? r : sd_bus_message_append(call->reply, "t", value);
}
CALL_HANDLER(get_setting, ACCESS_METADATA)

static int set_setting(struct call *call)
{
        const char *name;
        uint64_t value;
        int r;

        r = sd_bus_message_read(call->message, "st", &name, &value);
        if (r >= 0)
                r = call_read_options(call, NULL);
        return r < 0 ? r : call_library(call, lamina_set_setting(call->store, name, value));
}
CALL_HANDLER(set_setting, ACCESS_MANAGE)

const sd_bus_vtable maintenance_methods_vtable[] = {
        SD_BUS_VTABLE_START(0),
        METHOD("Check", ("a{sv}", options), ("o", job), on_check_store),
        METHOD("Prune", ("a{sv}", options), ("o", job), on_prune_store),
        METHOD("GetSpace", (NULL),
               ("a" ITEM, items, "t", size, "t", shared_size, "t", reclaimable_size, "t", total_bytes, "t",
                free_bytes, "t", total_inodes, "t", free_inodes),
               on_get_space),
        METHOD("GetSavedSpace", (NULL), ("t", saved_size), on_get_saved_space),
        METHOD("Convert", ("a{sv}", options), ("o", job), on_convert_store),
        METHOD("GetSetting", ("s", name), ("t", value), on_get_setting),
        METHOD("SetSetting", ("s", name, "t", value, "a{sv}", options), (NULL), on_set_setting),
        SD_BUS_VTABLE_END,
};
