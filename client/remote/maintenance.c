/* SPDX-License-Identifier: Apache-2.0 */
#include "remote/maintenance.h"

#include "base/sized.h"
#include "remote/job.h"

#define ITEMS "a(tbbbtttsas)"

static uint64_t read_flag(DBusMessageIter *fields, uint64_t flag)
{
        dbus_bool_t set;

        reply_read(fields, &set);
        return set ? flag : 0;
}

static void report_findings(DBusMessageIter *findings, const struct lamina_check_options *options)
{
        for (DBusMessageIter fields; reply_enter(findings, &fields);) {
                struct lamina_finding finding = { .struct_size = sizeof(finding) };

                reply_read(&fields, &finding.id);
                reply_read(&fields, &finding.type);
                reply_read(&fields, &finding.subject);
                reply_read(&fields, &finding.message);
                finding.flags = read_flag(&fields, LAMINA_FINDING_REPAIRED);
                options->finding(options->userdata, &finding);
        }
}

int remote_check(lamina_store *store, const struct lamina_check_options *options,
                 struct lamina_check_result *ret)
{
        const struct job_callbacks callbacks = { .progress = options->progress,
                                                 .userdata = options->userdata };
        _cleanup_(request_done) struct request request;
        _cleanup_(reply_done) struct reply results = { 0 };
        struct lamina_check_result result = { 0 };
        DBusMessageIter findings;
        int r;

        request_begin(&request, store->remote, "Check");
        request_options(&request);
        option_switch(&request, "deep", options->flags & LAMINA_CHECK_DEEP);
        option_switch(&request, "repair", options->flags & LAMINA_CHECK_REPAIR);
        r = job_run(&request, &callbacks, &results);
        if (r < 0)
                return r;

        if (options->finding && reply_lookup_array(&results, "findings", "a(tsssb)", &findings))
                report_findings(&findings, options);

        reply_lookup(&results, "checked", DBUS_TYPE_UINT64, &result.n_checked);
        reply_lookup(&results, "repaired", DBUS_TYPE_UINT64, &result.n_repaired);
        if (!reply_lookup(&results, "problems", DBUS_TYPE_UINT64, &result.n_problems))
                return error_set(-EPROTO, "the service did not say what the check found");
        return ret ? result_write(ret, &result, sizeof(result)) : 0;
}

static int report_items(DBusMessageIter *items, lamina_space_item_fn report, void *userdata)
{
        for (DBusMessageIter fields; report && reply_enter(items, &fields);) {
                struct lamina_space_item item = { .struct_size = sizeof(item) };
                _cleanup_free_ const char **tags = NULL;

                reply_read(&fields, &item.id);
                item.flags |= read_flag(&fields, LAMINA_SPACE_IMAGE);
                item.flags |= read_flag(&fields, LAMINA_SPACE_IN_USE);
                item.flags |= read_flag(&fields, LAMINA_SPACE_KEEP);
                reply_read(&fields, &item.size);
                reply_read(&fields, &item.own_size);
                reply_read(&fields, &item.used_usec);
                reply_read(&fields, &item.digest);
                item.tags = tags = reply_read_texts(&fields, NULL);
                if (!tags)
                        return error_oom();
                report(userdata, &item);
        }
        return 0;
}

int remote_prune(lamina_store *store, const struct lamina_prune_options *options,
                 struct lamina_prune_result *ret)
{
        const struct job_callbacks callbacks = { .progress = options->progress,
                                                 .userdata = options->userdata };
        _cleanup_(request_done) struct request request;
        _cleanup_(reply_done) struct reply results = { 0 };
        struct lamina_prune_result result = { 0 };
        DBusMessageIter items;
        int r;

        request_begin(&request, store->remote, "Prune");
        request_options(&request);
        option_switch(&request, "dry-run", options->flags & LAMINA_PRUNE_DRY_RUN);
        option_number_if(&request, options->flags & LAMINA_PRUNE_KEEP_BYTES, "keep-bytes",
                         options->keep_bytes);
        option_number_if(&request, options->flags & LAMINA_PRUNE_UNUSED_FOR, "unused-usec",
                         options->unused_usec);

        r = job_run(&request, &callbacks, &results);
        if (r >= 0 && reply_lookup_array(&results, "items", ITEMS, &items))
                r = report_items(&items, options->evicted, options->userdata);
        if (r < 0 || !ret)
                return r;

        reply_lookup(&results, "evicted", DBUS_TYPE_UINT64, &result.n_evicted);
        reply_lookup(&results, "freed-size", DBUS_TYPE_UINT64, &result.freed_size);
        reply_lookup(&results, "remaining-size", DBUS_TYPE_UINT64, &result.remaining_size);
        return result_write(ret, &result, sizeof(result));
}

/* The service of release 1.0 lacks the method, and no store that it can open shares files. */
static int read_saved_size(lamina_store *store, uint64_t *ret)
{
        _cleanup_(request_done) struct request request;
        _cleanup_(reply_done) struct reply reply = { 0 };
        int r;

        request_begin(&request, store->remote, "GetSavedSpace");
        r = request_send(&request, "t", &reply);
        if (r >= 0)
                reply_read(&reply.next, ret);
        return r == -EOPNOTSUPP ? 0 : r;
}

int remote_space(lamina_store *store, lamina_space_item_fn report, void *userdata, struct lamina_space *ret)
{
        _cleanup_(request_done) struct request request;
        _cleanup_(reply_done) struct reply reply = { 0 };
        struct lamina_space space = { 0 };
        DBusMessageIter items;
        int r;

        request_begin(&request, store->remote, "GetSpace");
        r = request_send(&request, ITEMS "ttttttt", &reply);
        if (r < 0)
                return r;

        reply_enter(&reply.next, &items);
        reply_read(&reply.next, &space.size);
        reply_read(&reply.next, &space.shared_size);
        reply_read(&reply.next, &space.reclaimable_size);
        reply_read(&reply.next, &space.total_bytes);
        reply_read(&reply.next, &space.free_bytes);
        reply_read(&reply.next, &space.total_inodes);
        reply_read(&reply.next, &space.free_inodes);
        r = read_saved_size(store, &space.saved_size) ?: report_items(&items, report, userdata);
        return r ?: result_write(ret, &space, sizeof(space));
}

int remote_get_setting(lamina_store *store, const char *name, uint64_t *ret)
{
        _cleanup_(request_done) struct request request;
        _cleanup_(reply_done) struct reply reply = { 0 };
        int r;

        request_begin(&request, store->remote, "GetSetting");
        request_text(&request, "setting", name);
        r = request_send(&request, "t", &reply);
        if (r >= 0)
                reply_read(&reply.next, ret);
        return r;
}

int remote_set_setting(lamina_store *store, const char *name, uint64_t value)
{
        _cleanup_(request_done) struct request request;

        request_begin(&request, store->remote, "SetSetting");
        request_text(&request, "setting", name);
        request_basic(&request, DBUS_TYPE_UINT64, &value);
        request_options(&request);
        return request_send(&request, "", NULL);
}

int remote_convert(lamina_store *store, const struct lamina_convert_options *options,
                   struct lamina_convert_result *result)
{
        const struct job_callbacks callbacks = { .progress = options->progress,
                                                 .userdata = options->userdata };
        _cleanup_(request_done) struct request request;
        _cleanup_(reply_done) struct reply results = { 0 };
        int r;

        request_begin(&request, store->remote, "Convert");
        request_options(&request);
        r = job_run(&request, &callbacks, &results);
        if (r < 0)
                return r;

        reply_lookup(&results, "converted", DBUS_TYPE_UINT64, &result->n_converted);
        reply_lookup(&results, "remaining", DBUS_TYPE_UINT64, &result->n_remaining);
        return 0;
}
