/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/monitor.h"

#include "layers/details.h"

#define MEMBER(name) offsetof(struct lamina_status, name)

const struct figure gauges[] = {
        { "layers", "Layers of all keyspaces, with removed ones that are still kept", MEMBER(n_layers),
          false },
        { "images", "Images", MEMBER(n_images), false },
        { "tags", "Tags", MEMBER(n_tags), false },
        { "mounts", "Mounts", MEMBER(n_mounts), false },
        { "handles", "Handles that clients hold", MEMBER(n_handles), false },
        { "clients", "Attached clients", MEMBER(n_clients), false },
        { "pending", "Objects that are half made or being deleted", MEMBER(n_pending), false },
        {},
};

const struct figure counters[] = {
        { "creates", "Layers created", MEMBER(creates), false },
        { "removes", "Layers removed", MEMBER(removes), false },
        { "mounts", "Mounts made", MEMBER(mounts), false },
        { "unmounts", "Mounts ended", MEMBER(unmounts), false },
        { "imports", "Layers imported", MEMBER(imports), false },
        { "flushes", "Flushes of the records", MEMBER(flushes), false },
        { "flush_seconds", "Time spent flushing", MEMBER(flush_usec), true },
        { "waits", "Waits for another client", MEMBER(waits), false },
        { "wait_seconds", "Time spent waiting for other clients", MEMBER(wait_usec), true },
        { "recoveries", "Repairs after dead clients", MEMBER(recoveries), false },
        { "pulls", "Images pulled", MEMBER(pulls), false },
        { "downloaded_bytes", "Bytes of layers downloaded", MEMBER(downloaded_bytes), false },
        { "spared_bytes", "Bytes of layers not downloaded, since the store had their files",
          MEMBER(spared_bytes), false },
        { "cache_hits", "Layers of pulls that needed no download", MEMBER(cache_hits), false },
        { "cache_misses", "Layers of pulls that needed a download", MEMBER(cache_misses), false },
        { "evictions", "Images and layers evicted, by prune or to keep space free", MEMBER(evictions),
          false },
        {},
};

uint64_t figure_value(const struct figure *figure, const void *values)
{
        return *(const uint64_t *) ((const char *) values + figure->offset);
}

static void write_figures(struct json *json, const struct figure *figures, const struct lamina_status *status)
{
        for (const struct figure *figure = figures; figure->name; figure++)
                if (figure->usec)
                        json_real(json, figure->name, (double) figure_value(figure, status) / USEC_PER_SEC);
                else
                        json_number(json, figure->name, figure_value(figure, status));
}

const char *store_form(lamina_store *store)
{
        uint64_t form = LAMINA_FORM_DIRECTORY;
        const int r = lamina_get_setting(store, "layer-form", &form);

        /* The service of release 1.0 has no such setting, and only directories. */
        return r < 0 && r != -ENOENT ? "unknown" : form_name(form);
}

void status_write_json(struct json *json, lamina_store *store, const struct lamina_status *status)
{
        json_string(json, "root", lamina_store_root(store));
        json_string(json, "id", lamina_store_id(store));
        json_string(json, "version", lamina_version());
        json_string(json, "access", status->flags & LAMINA_STATUS_BUS ? "bus" : "direct");
        json_bool(json, "rootless", status->flags & LAMINA_STATUS_ROOTLESS);
        json_string(json, "layer_form", store_form(store));
        json_string(json, "segment", status->segment);
        json_number(json, "segment_size", status->segment_size);
        write_figures(json, gauges, status);
        json_begin_object(json, "totals");
        write_figures(json, counters, status);
        json_end_object(json);
}

static int compare_locks(const void *left, const void *right)
{
        const struct lamina_lock_info *a = left, *b = right;

        if (a->object != b->object)
                return COMPARE(a->object, b->object);
        if ((a->flags ^ b->flags) & LAMINA_LOCK_WAITING)
                return a->flags & LAMINA_LOCK_WAITING ? 1 : -1;
        return COMPARE(b->age_usec, a->age_usec);
}

int locks_load(lamina_store *store, struct locks *ret)
{
        struct lamina_lock_info lock = { .struct_size = sizeof(lock) };
        uint64_t cursor = 0;
        int r;

        while ((r = lamina_lock_next(store, &cursor, &lock)) > 0)
                *ARRAY_APPEND(ret->items, ret->n) = lock;
        if (r < 0)
                return fail_library();

        ARRAY_SORT(ret->items, ret->n, compare_locks);
        return 0;
}

void locks_free(struct locks *locks)
{
        free(locks->items);
}

void locks_print(const struct locks *locks, size_t max_rows)
{
        _cleanup_(table_free) struct table table = {
                .titles = { "STATE", ">PID", "COMMAND", "LOCK", "OPERATION", ">FOR", "LAYER", "PROGRESS" },
        };

        for (size_t i = 0; i < locks->n && i < max_rows; i++) {
                const struct lamina_lock_info *lock = &locks->items[i];
                bool waits = lock->flags & LAMINA_LOCK_WAITING;

                table_add(&table, waits ? "  waits" : "holds");
                table_style_last(&table, waits ? STYLE_YELLOW : STYLE_PLAIN);
                table_addf(&table, "%" PRIu64, lock->pid);
                table_add(&table, lock->command);
                table_add(&table, lock->type);
                table_add(&table, *lock->operation ? lock->operation : "-");
                table_add(&table, FORMAT_DURATION(lock->age_usec));
                table_add(&table, *lock->name ? FORMAT_SHORT(lock->name) : "-");
                if (lock->total > 0)
                        table_addf(&table, "%s / %s", FORMAT_SIZE(lock->done), FORMAT_SIZE(lock->total));
                else
                        table_add(&table, lock->done > 0 ? FORMAT_SIZE(lock->done) : "");
        }
        table_print(&table);
}

void locks_write_json(struct json *json, const char *key, const struct locks *locks)
{
        json_begin_array(json, key);
        for (size_t i = 0; i < locks->n; i++) {
                const struct lamina_lock_info *lock = &locks->items[i];

                json_begin_object(json, NULL);
                json_id(json, "object", lock->object);
                json_string(json, "type", lock->type);
                json_bool(json, "waiting", lock->flags & LAMINA_LOCK_WAITING);
                json_number(json, "pid", lock->pid);
                json_string(json, "command", lock->command);
                json_optional(json, "operation", lock->operation);
                json_id(json, "id", lock->id);
                json_optional(json, "name", lock->name);
                json_real(json, "seconds", (double) lock->age_usec / USEC_PER_SEC);
                json_number(json, "done", lock->done);
                json_number_or_null(json, "total", lock->total, lock->total > 0);
                json_end_object(json);
        }
        json_end_array(json);
}
