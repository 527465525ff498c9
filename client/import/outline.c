/* SPDX-License-Identifier: Apache-2.0 */
#include "import/outline.h"

#include <sys/param.h>

#include "content/arriving.h"
#include "content/unflushed.h"
#include "content/writer.h"
#include "core/event.h"
#include "core/handle.h"
#include "core/heartbeat.h"
#include "core/last-use.h"
#include "prune/min-free.h"
#include "records/labels.h"
#include "shm/crash.h"
#include "shm/wait.h"

#define STALL_USEC (10 * USEC_PER_SEC)

struct outline {
        lamina_store *store;
        const struct outline_request *request;
        slot_id id;
        struct record record;
        unsigned flags;
};

int outline_hold(lamina_store *store, const char *name, lamina_layer **ret)
{
        struct entry layer;

        if (entry_find(store, SPACE_NAME, store->keyspace, name, &layer) < 0 || !entry_shows(&layer))
                return -ENOENT;
        if (!layer_is_arriving(&layer))
                return error_set(-EOPNOTSUPP, "the name \"%s\" is taken", name);
        return handle_take(store, layer.view.id, HOLD_VISIBLE, ret);
}

static int on_waiting(void *userdata)
{
        const struct outline *outline = userdata;

        return observer_progress(outline->request->observer, "wait", outline->request->name, 0, 0);
}

/* Returns 1 with a handle if another has made the layer, and 0 once the name is ours. */
static int claim(struct outline *outline, lamina_layer **ret)
{
        lamina_store *store = outline->store;
        slot_id rival = 0;
        int r;

        while ((r = entry_name(store, outline->id, &outline->record, outline->flags, &rival)) == -EEXIST) {
                r = entry_wait(store, rival, MIN(STALL_USEC, store->timeout_usec), on_waiting, outline)
                            ?: outline_hold(store, outline->request->name, ret);
                if (r != -ENOENT)
                        return r == -ETIMEDOUT ? -EOPNOTSUPP : r < 0 ? r : 1;
        }
        return r;
}

static int link_parent(struct outline *outline)
{
        const struct outline_request *request = outline->request;
        struct record *record = &outline->record;
        struct entry parent;
        int r;

        while ((r = request->get_parent(request->userdata, &record->parent)) == -EAGAIN)
                continue;
        if (r < 0 || record->parent == 0)
                return r;

        r = entry_link(outline->store, outline->id, LINK_PARENT, record->parent, true);
        if (r >= 0)
                r = entry_peek(outline->store, record->parent, &parent);
        if (r < 0)
                return error_prefix(r, "the layer below is gone");

        record->depth += parent.record.depth;
        return unflushed_verify(outline->store, record->parent);
}

static int write_files(struct outline *outline)
{
        const struct outline_request *request = outline->request;
        const struct unpack_options options = { .max_size = request->max_size };
        _cleanup_(chunked_contents_freep) struct chunked_contents *contents = NULL;
        _cleanup_(content_writer_freep) struct content_writer *writer = NULL;
        lamina_store *store = outline->store;
        struct record *record = &outline->record;
        struct unpack_result result;
        struct min_free min_free;
        HEARTBEAT(store, outline->id);
        int r;

        min_free_init(&min_free, store);
        r = request->get_contents(request->userdata, &contents)
                    ?: min_free_ensure(&min_free, 0, on_waiting, outline)
                    ?: content_writer_new(store, outline->id, outline->id, &writer);
        if (r >= 0)
                r = content_write_outline(writer, contents, &options) ?: link_parent(outline);
        if (r >= 0)
                r = content_writer_finish(writer, record->parent, &result);
        if (r < 0)
                return r;

        record->size = result.size;
        record->inodes = result.inodes;
        record->disk_size = result.disk_size;
        record->flags |= result.opaque_root ? RECORD_OPAQUE_ROOT : 0;
        return request->config.data ? arriving_make_top(store, outline->id, request->config) : 0;
}

static int make(struct outline *outline, lamina_layer **ret)
{
        lamina_store *store = outline->store;
        int r;

        r = write_files(outline);
        if (r < 0)
                return r;
        CRASH_POINT("arriving-described");

        r = entry_name(store, outline->id, &outline->record, outline->flags, NULL)
                    ?: entry_save(store, outline->id)
                    ?: handle_take(store, outline->id, HOLD_AS_OWNER, ret);
        if (r < 0)
                return r;

        last_use_touch(store, outline->id, true);
        entry_publish(store, outline->id);
        CRASH_POINT("arriving-published");

        event_layer_added(store, outline->id, &outline->record);
        entry_end(store, TAKE_VALUE(outline->id, 0));
        return 0;
}

int outline_import(lamina_store *store, const struct outline_request *request, lamina_layer **ret)
{
        struct outline outline = {
                .store = store,
                .request = request,
                .record = { .space = SPACE_NAME,
                            .keyspace = store->keyspace,
                            .name = request->name,
                            .kind = LAMINA_KIND_COMMITTED,
                            .depth = 1,
                            .flags = RECORD_ARRIVING | RECORD_SHARED | RECORD_VOLATILE,
                            .created_usec = clock_usec(CLOCK_REALTIME) },
                .flags = RECORD_LAYER | (request->config.data ? SLOT_PINNED : 0),
        };
        const struct lamina_label source = { ARRIVING_LABEL_IMAGE, request->image };
        _cleanup_free_ void *labels = NULL;
        int r;

        r = labels_merge((struct bytes){ 0 }, &source, 1, &labels, &outline.record.labels.size);
        if (r < 0)
                return r;
        outline.record.labels.data = labels;

        r = entry_reserve(store, OPERATION_IMPORT, &outline.id) ?: claim(&outline, ret) ?: make(&outline, ret);
        if (outline.id != 0)
                entry_discard(store, outline.id);
        return r < 0 ? r : 0;
}
