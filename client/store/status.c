/* SPDX-License-Identifier: Apache-2.0 */
/* Totals, clients and locks. */
#include <string.h>
#include <sys/stat.h>

#include "base/sized.h"
#include "base/text.h"
#include "core/lock-holder.h"
#include "core/resolve.h"
#include "shm/inspect.h"

static void count_slot(const lamina_store *store, const struct slot_view *view, struct lamina_status *status)
{
        uint32_t n_handles, n_mounts;

        if (view->state != SLOT_READY) {
                status->n_pending++;
                return;
        }

        switch (view->flags & SLOT_TYPE_MASK) {
        case RECORD_LAYER:
                hold_count(store->segment, view->id, &n_handles, &n_mounts);
                status->n_layers++;
                status->n_handles += n_handles;
                status->n_mounts += n_mounts;
                break;
        case RECORD_IMAGE:
                status->n_images++;
                break;
        case RECORD_TAG:
                status->n_tags += !(view->flags & SLOT_HIDDEN);
                break;
        }
}

int lamina_store_status(lamina_store *store, struct lamina_status *ret)
{
        struct lamina_status status = { 0 };
        const struct segment *segment;
        struct slot_view view;
        struct stat st;
        int r;

        r = store_check(store);
        if (r < 0)
                return r;
        segment = store->segment;

        for (uint32_t index = 1; index < segment_n_slots(segment); index++)
                if (slot_peek(segment, index, &view) >= 0)
                        count_slot(store, &view, &status);
        for (client_id id = 1; id < client_limit(segment); id++)
                status.n_clients += !client_is_dead(segment, id);

        if (fstat(segment_fd(segment), &st) == 0)
                status.segment_size = (uint64_t) st.st_blocks * 512;

        status.flags =
                (store->remote ? LAMINA_STATUS_BUS : 0) | (store->rootless ? LAMINA_STATUS_ROOTLESS : 0);
        status.creates = client_total(segment, COUNTER_CREATES);
        status.removes = client_total(segment, COUNTER_REMOVES);
        status.mounts = client_total(segment, COUNTER_MOUNTS);
        status.unmounts = client_total(segment, COUNTER_UNMOUNTS);
        status.imports = client_total(segment, COUNTER_IMPORTS);
        status.flushes = client_total(segment, COUNTER_FLUSHES);
        status.flush_usec = client_total(segment, COUNTER_FLUSH_USEC);
        status.waits = client_total(segment, COUNTER_WAITS);
        status.wait_usec = client_total(segment, COUNTER_WAIT_USEC);
        status.recoveries = client_total(segment, COUNTER_RECOVERIES);
        status.pulls = client_total(segment, COUNTER_PULLS);
        status.downloaded_bytes = client_total(segment, COUNTER_DOWNLOADED_BYTES);
        status.spared_bytes = client_total(segment, COUNTER_SPARED_BYTES);
        status.cache_hits = client_total(segment, COUNTER_CACHE_HITS);
        status.cache_misses = client_total(segment, COUNTER_CACHE_MISSES);
        status.evictions = client_total(segment, COUNTER_EVICTIONS);
        text_copy(status.segment, sizeof(status.segment), store->segment_path ?: "");

        return result_write(ret, &status, sizeof(status));
}

/* Returns 0 if the client is gone. */
static int describe_client(const lamina_store *store, client_id id, struct lamina_client_info *ret)
{
        struct lamina_client_info info = { 0 };
        struct client_view client;

        if (!client_describe(store->segment, id, &client))
                return 0;

        info.pid = client.pid;
        info.uid = client.uid;
        info.attached_usec = client.attached_usec;
        utf8_escape(info.command, sizeof(info.command), client.command);
        return result_write(ret, &info, sizeof(info)) ?: 1;
}

int lamina_client_next(lamina_store *store, uint64_t *cursor, struct lamina_client_info *info)
{
        int r = store_check_cursor(store, cursor);

        while (r == 0 && *cursor < client_limit(store->segment))
                r = describe_client(store, (*cursor)++, info);
        return r;
}

int lamina_holder_next(lamina_store *store, uint64_t layer_id, uint64_t *cursor,
                       struct lamina_client_info *info)
{
        struct hold_cursor holds;
        struct entry layer;
        uint32_t holder;
        int r;

        r = store_check_cursor(store, cursor) ?: resolve_id(store, layer_id, true, &layer);
        if (r < 0)
                return r;

        holds = hold_cursor_unpack(*cursor);
        while (r == 0 && hold_next(store->segment, layer_id, &holds, &holder))
                if (!(holder & HOLDER_SLOT))
                        r = describe_client(store, holder, info);

        *cursor = hold_cursor_pack(holds);
        return r;
}

int lamina_lock_next(lamina_store *store, uint64_t *cursor, struct lamina_lock_info *ret)
{
        static const char *const types[] = {
                [OBJECT_SLOT] = "slot",
                [OBJECT_STRIPE] = "stripe",
                [OBJECT_RESERVATION] = "reservation",
                [OBJECT_FLUSH] = "flush",
        };
        struct lamina_lock_info info = { 0 };
        struct lock_view lock;
        struct entry entry;
        int r;

        r = store_check_cursor(store, cursor);
        if (r < 0 || !inspect_next(store->segment, cursor, &lock))
                return r;

        info.flags = lock.waiting ? LAMINA_LOCK_WAITING : 0;
        info.object = lock.object;
        info.id = lock.id;
        info.pid = lock.client.pid;
        info.age_usec = lock.age_msec * USEC_PER_MSEC;
        text_copy(info.type, sizeof(info.type), lock.type < ELEMENTSOF(types) ? types[lock.type] ?: "" : "");
        text_copy(info.operation, sizeof(info.operation), operation_name(lock.operation));
        utf8_escape(info.command, sizeof(info.command), lock.client.command);

        if (lock.id != 0) {
                info.done = slot_note(store->segment, lock.id, NOTE_PROGRESS);
                info.total = slot_note(store->segment, lock.id, NOTE_PROGRESS_TOTAL);
        }

        /* A mount has no name of its own, and goes by its layer's. */
        r = entry_peek(store, lock.id, &entry);
        if (r >= 0 && entry_type(&entry) == RECORD_MOUNT)
                r = entry_peek(store, entry.record.parent, &entry);
        if (r >= 0)
                text_copy(info.name, sizeof(info.name), entry.record.name);

        return result_write(ret, &info, sizeof(info)) ?: 1;
}
