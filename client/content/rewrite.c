/* SPDX-License-Identifier: Apache-2.0 */
#include "content/rewrite.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/io.h"
#include "base/producer.h"
#include "content/content.h"
#include "content/disk-size.h"
#include "content/relink.h"
#include "content/shared.h"
#include "content/writer.h"
#include "core/event.h"
#include "core/heartbeat.h"
#include "shm/crash.h"
#include "shm/link.h"

struct job {
        lamina_store *store;
        slot_id id, fresh;
        const struct rewrite *rewrite;
};

/* Of paths from `layers_fd`. Either may be missing. */
static int exchange(const lamina_store *store, const char *from, const char *to)
{
        const int fd = store->layers_fd;
        int r = renameat2(fd, from, fd, to, RENAME_EXCHANGE);

        if (r < 0 && errno == ENOENT)
                r = renameat(fd, from, fd, to);
        if (r < 0 && errno == ENOENT)
                r = renameat(fd, to, fd, from);
        r = r < 0 && errno != ENOENT ? -errno : 0;

        CRASH_POINT("heal-swapped");
        return r;
}

static int exchange_member(const lamina_store *store, slot_id id, slot_id fresh, const char *member)
{
        return exchange(store, DIRECTORY_PATH(store, fresh, member), DIRECTORY_PATH(store, id, member));
}

static int flush_names(const lamina_store *store, slot_id id)
{
        return directory_flush(store->layers_fd, DIRECTORY_PATH(store, id, NULL))
                       ?: directory_flush(store->layers_fd, ".");
}

int rewrite_take_spare_record(const lamina_store *store, slot_id id, slot_id fresh)
{
        const int r = exchange_member(store, id, fresh, LAYER_SPARE_RECORD);

        return r < 0 ? error_errno(r, "cannot put the layer's new files in place") : 0;
}

/* The tree goes last, since it says that the form is there. */
int rewrite_take_tree(lamina_store *store, slot_id id, slot_id fresh)
{
        static const char *const members[] = { LAYER_REASSEMBLY, LAYER_DISPLACED, LAYER_TREE };
        uint32_t n_handles, n_mounts;
        struct entry layer;
        char aside[32];
        int r = entry_peek(store, id, &layer);

        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(members); i++)
                r = exchange_member(store, id, fresh, members[i]);

        /* Mounts, also of a child or an engine, may use the old tree, which then stays with the layer. */
        hold_count(store->segment, id, &n_handles, &n_mounts);
        (void) snprintf(aside, sizeof(aside), "damaged-%" PRIx64, fresh);
        if (r >= 0 &&
            (n_mounts > 0 || link_next(store->segment, id, 0) != 0 || (layer.record.flags & RECORD_LASTING)))
                (void) renameat(store->layers_fd, DIRECTORY_PATH(store, fresh, LAYER_TREE), store->layers_fd,
                                DIRECTORY_PATH(store, id, aside));

        if (r >= 0)
                r = flush_names(store, id);
        return r < 0 ? error_errno(r, "cannot put the layer's new files in place") : 0;
}

/* A tar numbers its files the same way each time, so live mounts go on working with the new data files. */
static int take_shared(lamina_store *store, slot_id id, slot_id fresh)
{
        int r;

        r = relink_others(store, id, fresh);
        if (r < 0)
                return r;

        r = exchange(store, SHARED_DATA_PATH(fresh), SHARED_DATA_PATH(id))
                    ?: directory_flush(store->root_fd, STORE_DATA);
        if (r >= 0)
                r = exchange_member(store, id, fresh, LAYER_SHARED) ?: flush_names(store, id);
        if (r < 0)
                return error_errno(r, "cannot put the layer's new files in place");

        return shared_offer(store, id, true);
}

static int produce(void *userdata, struct sink *sink)
{
        const struct job *job = userdata;

        return content_write_tar_of_form(job->store, job->rewrite->source, job->rewrite->from_shared, sink);
}

static int write_fresh(struct job *job, const struct record *record)
{
        const struct unpack_options options = { .user_xattr = job->store->rootless,
                                                .will_flush = true,
                                                .progress = job->rewrite->progress,
                                                .userdata = job->rewrite->userdata };
        _cleanup_(content_writer_freep) struct content_writer *writer = NULL;
        _cleanup_(producer_freep) struct producer *producer = NULL;
        struct unpack_result result;
        int r;

        r = content_writer_new(job->store, job->fresh, job->rewrite->to_shared ? job->id : 0, &writer);
        if (r >= 0)
                r = producer_start(produce, job, &producer);
        if (r >= 0)
                r = content_write(writer, producer_source(producer), &options);
        if (r < 0)
                return r;
        if (!digest_equal(content_writer_diff_id(writer), record->diff_id))
                return error_set(-EBADMSG, "its files differ from its DiffID (run laminactl check --deep)");

        return content_writer_finish(writer, record->parent, &result)
                       ?: content_writer_flush(writer, &result);
}

int rewrite_layer(lamina_store *store, slot_id id, const struct rewrite *rewrite)
{
        struct job job = { store, id, .rewrite = rewrite };
        struct entry layer;
        int r;

        r = entry_peek(store, id, &layer) ?: entry_reserve(store, OPERATION_IMPORT, &job.fresh);
        if (r < 0)
                return r;

        HEARTBEAT(store, id);
        r = write_fresh(&job, &layer.record);
        CRASH_POINT("rewrite-flushed");
        if (r >= 0)
                r = (rewrite->to_shared ? take_shared : rewrite_take_tree)(store, id, job.fresh);
        entry_discard(store, job.fresh);
        return r < 0 ? r : rewrite_record(store, id, 0, 0);
}

int rewrite_record(lamina_store *store, slot_id id, uint32_t set, uint32_t clear)
{
        uint32_t old_flags;
        ENTRY(layer);
        int r;

        r = entry_load(store, id, &layer);
        if (r < 0)
                return r;

        old_flags = layer.record.flags;
        layer.record.flags = (old_flags & ~clear) | set;
        layer.record.disk_size = content_measure(store, id);

        r = entry_update(store, id, &layer.record, layer.view.flags);
        if (r >= 0 && layer.record.flags != old_flags && entry_shows(&layer))
                event_emit(store, LAMINA_EVENT_CHANGED, id, &layer.record);
        return r;
}
