/* SPDX-License-Identifier: Apache-2.0 */
#include "import/import.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/io.h"
#include "content/form.h"
#include "content/unflushed.h"
#include "content/writer.h"
#include "core/directory.h"
#include "core/entry.h"
#include "core/event.h"
#include "core/handle.h"
#include "core/heartbeat.h"
#include "core/last-use.h"
#include "core/reap.h"
#include "import/existing.h"
#include "prune/min-free.h"
#include "records/labels.h"
#include "shm/client.h"
#include "shm/crash.h"
#include "shm/wait.h"

/* A claimant that makes no progress for this long is overtaken, not waited for. */
#define STALL_USEC (10 * USEC_PER_SEC)

struct import {
        lamina_store *store;
        const struct import_request *request;
        bool flush;
        char subject[LAMINA_DIGEST_SIZE];
        char chain_id[LAMINA_DIGEST_SIZE]; /* empty until the DiffID is known */

        slot_id id;       /* our RESERVED slot, or 0 */
        slot_id claimant; /* whose slot we wait for */
        struct content_writer *writer;
        struct min_free min_free;
        atomic_bool cancelled; /* for the unpacking thread, which may be waiting for room */
};

static int report(const struct import *import, const char *step, slot_id slot)
{
        const struct import_request *request = import->request;
        const uint64_t done = slot_note(import->store->segment, slot, NOTE_PROGRESS);
        const uint64_t total = slot_note(import->store->segment, slot, NOTE_PROGRESS_TOTAL);
        const struct lamina_progress progress = {
                .struct_size = sizeof(progress),
                .step = step,
                .subject = import->subject,
                .done = done,
                .total = done <= total ? total : 0, /* a partial pull reads a tar in place of the blob */
        };
        HEARTBEAT_PAUSE();

        if (request->progress && request->progress(request->report_userdata, &progress) != 0)
                return error_set(-ECANCELED, "cancelled");
        return 0;
}

static int on_waiting(void *userdata)
{
        const struct import *import = userdata;

        return report(import, "wait", import->claimant);
}

static int on_unpacking(void *userdata, uint64_t done)
{
        struct import *import = userdata;
        int r;

        slot_set_note(import->store->segment, import->id, NOTE_PROGRESS, done);
        r = report(import, "unpack", import->id);
        if (r < 0)
                import->cancelled = true;
        return r;
}

/* While we wait for a parent or for room, those who wait for us must not think that we have stalled. */
static int on_held_up(void *userdata)
{
        const struct import *import = userdata;

        slot_beat(import->store->segment, import->id);
        return report(import, "wait", import->id);
}

/* The same on the unpacking thread. The caller's goes on reporting. */
static int on_unpacker_held_up(void *userdata)
{
        const struct import *import = userdata;

        slot_beat(import->store->segment, import->id);
        return import->cancelled ? error_set(-ECANCELED, "cancelled") : 0;
}

/* What is written may be a long copy from a donor, for which no input is read. */
static int on_writing(void *userdata, uint64_t size)
{
        struct import *import = userdata;

        return on_unpacker_held_up(import)
                       ?: min_free_ensure(&import->min_free, size, on_unpacker_held_up, import);
}

static void on_warning(void *userdata, const char *message)
{
        const struct import_request *request = ((const struct import *) userdata)->request;
        HEARTBEAT_PAUSE();

        if (request->warning)
                request->warning(request->report_userdata, message);
}

static int name_layer(struct import *import, const struct digest *diff_id)
{
        struct digest chain_id;
        int r = digest_chain(import->request->parent_chain_id, diff_id, &chain_id);

        if (r >= 0)
                digest_format(&chain_id, import->chain_id);
        return r;
}

/* Returns 1 with a handle if the store has the layer, and 0 if it has none, or one that needs our copy. */
static int find_sound(struct import *import, lamina_layer **ret)
{
        _cleanup_handle_ lamina_layer *existing = NULL;
        int r;

        r = existing_hold(import->store, import->chain_id, &existing);
        if (r >= 0)
                r = existing_keep(import->store, existing->id, import->request);
        if (r < 0)
                return r == -ENOENT || r == -EBADMSG ? 0 : r;

        handle_give(&existing, ret);
        return 1;
}

/* A claimant gives up its claim for the ChainID itself, a flush before it publishes the layer. */
static int await_publication(struct import *import)
{
        lamina_store *store = import->store;
        struct entry entry;
        int r;

        if (entry_find(store, SPACE_CHAIN, NULL, import->chain_id, &entry) < 0 ||
            entry.view.state != SLOT_RESERVED)
                return 0;

        r = entry_wait(store, entry.view.id, MIN(STALL_USEC, store->timeout_usec), on_held_up, import);
        return r == -ETIMEDOUT ? 0 : r;
}

/* Overtaking a stalled claimant opens a new round, so that of all who waited, again only one unpacks. */
static int claim(struct import *import, lamina_layer **ret)
{
        lamina_store *store = import->store;
        char round_name[16];
        const struct record record = { .space = SPACE_CLAIM,
                                       .keyspace = round_name,
                                       .name = import->chain_id };

        for (unsigned round = 0;;) {
                int r;

                (void) snprintf(round_name, sizeof(round_name), "%u", round);
                r = entry_name(store, import->id, &record, RECORD_LAYER, &import->claimant);
                if (r >= 0)
                        return await_publication(import) ?: find_sound(import, ret);

                /* All rounds share a stripe of the index, so none gets past a client stopped in that. */
                if (r == -ETIMEDOUT && object_type(waiter_last_timeout()) == OBJECT_STRIPE)
                        return r;
                if (r == -EEXIST)
                        r = entry_wait(store, import->claimant, MIN(STALL_USEC, store->timeout_usec),
                                       on_waiting, import);

                if (r == -ETIMEDOUT)
                        round++;
                else if (r < 0)
                        return r;

                r = find_sound(import, ret);
                if (r != 0)
                        return r;
        }
}

static int unpack(struct import *import)
{
        const struct import_request *request = import->request;
        const struct unpack_options options = {
                .user_xattr = import->store->rootless,
                .squash_owners = request->flags & LAMINA_IMPORT_SQUASH_OWNERS,
                .will_flush = import->flush,
                .max_size = request->max_size,
                .progress = on_unpacking,
                .warning = on_warning,
                .make_room = on_writing,
                .userdata = import,
        };
        const struct digest *diff_id;
        struct source *source;
        int r;

        slot_set_note(import->store->segment, import->id, NOTE_PROGRESS_TOTAL, request->total);

        min_free_init(&import->min_free, import->store);
        r = min_free_ensure(&import->min_free, 0, on_held_up, import);
        if (r >= 0)
                r = request->flags & LAMINA_IMPORT_DIRECTORIES
                            ? 0
                            : form_choose(import->store, request->parent_chain_id);
        if (r >= 0)
                r = content_writer_new(import->store, import->id, r > 0 ? import->id : 0, &import->writer);
        if (r >= 0)
                r = request->open_source(request->userdata, &source);
        if (r >= 0)
                r = content_write(import->writer, source, &options);
        if (r < 0)
                return r;
        CRASH_POINT("import-unpacked");

        diff_id = content_writer_diff_id(import->writer);
        if (request->diff_id && !digest_equal(request->diff_id, diff_id))
                return error_set(-EBADMSG, "its digest is %s, not the expected %s", DIGEST_TEXT(diff_id),
                                 DIGEST_TEXT(request->diff_id));
        return name_layer(import, diff_id);
}

static int await_parent(struct import *import, lamina_layer **ret)
{
        int r;

        while ((r = import->request->get_parent(import->request->userdata, ret)) == -EAGAIN) {
                r = on_held_up(import);
                if (r < 0)
                        break;
        }
        return r;
}

static int link_parent(struct import *import, struct record *record)
{
        lamina_store *store = import->store;
        lamina_layer *parent;
        struct entry entry;
        int r;

        record->depth = 1;
        if (!import->request->parent_chain_id)
                return 0;

        r = await_parent(import, &parent);
        if (r >= 0)
                r = entry_link(store, import->id, LINK_PARENT, parent->id, true);
        if (r >= 0)
                r = entry_peek(store, parent->id, &entry);
        if (r < 0)
                return r;

        record->parent = parent->id;
        record->depth = entry.record.depth + 1;
        if (record->depth > LAMINA_DEPTH_MAX)
                return error_set(-E2BIG, "it would be layer %u, and overlayfs stacks at most %d",
                                 record->depth, LAMINA_DEPTH_MAX);

        return import->flush ? unflushed_sync(store, parent->id) : unflushed_verify(store, parent->id);
}

/*
 * If both copies of its record are lost, a rebuild finds in this what it needs to keep its children
 * working.
 */
static int write_spare_record(const struct import *import, const struct record *record)
{
        _cleanup_close_ int fd = -EBADF;
        _cleanup_free_ void *blob = NULL;
        size_t size;
        int r;

        r = record_encode(record, &blob, &size);
        if (r < 0)
                return r;

        fd = openat(import->store->layers_fd, DIRECTORY_PATH(import->store, import->id, LAYER_SPARE_RECORD),
                    O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        r = fd < 0 ? -errno : write_all(fd, blob, size);
        return r < 0 ? error_errno(r, "cannot write its spare record") : 0;
}

/* Makes the tree whole and durable, and describes it in `record`. */
static int finish(struct import *import, struct record *record)
{
        struct unpack_result result;
        int r;

        r = link_parent(import, record);
        if (r >= 0)
                r = content_writer_finish(import->writer, record->parent, &result);
        if (r < 0)
                return r;

        record->diff_id = content_writer_diff_id(import->writer);
        record->size = result.size;
        record->inodes = result.inodes;
        record->disk_size = result.disk_size;
        record->flags = import->request->record_flags | (result.opaque_root ? RECORD_OPAQUE_ROOT : 0) |
                        (import->flush ? 0 : RECORD_UNSYNCED) |
                        (content_writer_is_shared(import->writer) ? RECORD_SHARED : 0);
        record->created_usec = clock_usec(CLOCK_REALTIME);

        r = write_spare_record(import, record) ?: min_free_ensure(&import->min_free, 0, on_held_up, import);
        if (r < 0)
                return r;
        CRASH_POINT("import-finished");

        r = import->flush ? content_writer_flush(import->writer, &result) : 0;
        if (r < 0)
                return r;
        CRASH_POINT("import-flushed");

        return report(import, "unpack", import->id);
}

static int publish(struct import *import, const struct record *record, lamina_layer **ret)
{
        lamina_store *store = import->store;
        int r;

        r = entry_save(store, import->id);
        if (r >= 0)
                r = handle_take(store, import->id, HOLD_AS_OWNER, ret);
        if (r < 0)
                return r;

        last_use_touch(store, import->id, true);
        entry_publish(store, import->id);
        event_layer_added(store, import->id, record);
        client_count(store->segment, COUNTER_IMPORTS, 1);
        entry_end(store, import->id);
        import->id = 0;
        return 0;
}

/* Another has the ChainID. Our copy is kept only if theirs is damaged. -ENOENT if they lost it meanwhile. */
static int yield(struct import *import, slot_id rival, lamina_layer **ret)
{
        _cleanup_handle_ lamina_layer *existing = NULL;
        lamina_store *store = import->store;
        int r;

        import->claimant = rival;
        r = entry_wait(store, rival, store->timeout_usec, on_waiting, import);
        if (r >= 0)
                r = existing_hold(store, import->chain_id, &existing);
        if (r >= 0)
                r = existing_heal(store, existing->id, import->id, import->flush);
        if (r >= 0)
                r = existing_keep(store, existing->id, import->request);
        return r < 0 ? r : handle_give(&existing, ret);
}

static int run(struct import *import, lamina_layer **ret)
{
        const struct import_request *request = import->request;
        struct record record = { .space = SPACE_CHAIN,
                                 .name = import->chain_id,
                                 .kind = LAMINA_KIND_COMMITTED };
        unsigned flags = RECORD_LAYER | (request->flags & LAMINA_IMPORT_EPHEMERAL ? 0 : SLOT_PINNED);
        _cleanup_free_ void *labels = NULL;
        slot_id rival = 0;
        int r;

        r = request->diff_id ? claim(import, ret) : 0;
        if (r != 0)
                return r;

        r = unpack(import);
        if (r < 0)
                return r;

        /* Nothing counts bytes from here on. Only a layer that was claimed has others waiting for it. */
        HEARTBEAT(import->store, request->diff_id ? import->id : 0);
        r = finish(import, &record);
        if (r >= 0)
                r = labels_merge((struct bytes){ 0 }, request->labels, request->n_labels, &labels,
                                 &record.labels.size);
        if (r < 0)
                return r;
        record.labels.data = labels;

        while ((r = entry_name(import->store, import->id, &record, flags, &rival)) == -EEXIST) {
                r = yield(import, rival, ret);
                if (r != -ENOENT)
                        return r;
        }
        return r < 0 ? r : publish(import, &record, ret);
}

int import_layer(lamina_store *store, const struct import_request *request, lamina_layer **ret)
{
        struct import import = {
                .store = store,
                .request = request,
                .flush = !(request->flags & LAMINA_IMPORT_NO_SYNC),
        };
        int r;

        reap_now_and_then(store);

        r = labels_check(request->labels, request->n_labels);
        if (r >= 0 && request->diff_id) {
                digest_format(request->diff_id, import.subject);
                r = name_layer(&import, request->diff_id) ?: find_sound(&import, ret);
        }
        if (r == 0)
                r = entry_reserve(store, OPERATION_IMPORT, &import.id) ?: run(&import, ret);

        content_writer_freep(&import.writer);
        if (import.id != 0)
                entry_discard(store, import.id);
        return r < 0 ? r : 0;
}
