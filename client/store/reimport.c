/* SPDX-License-Identifier: Apache-2.0 */
#include "store/reimport.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "archive/items.h"
#include "base/io.h"
#include "base/tree.h"
#include "records/labels.h"
#include "shm/crash.h"
#include "shm/link.h"
#include "store/directory.h"
#include "store/entry.h"
#include "store/event.h"
#include "store/handle.h"
#include "store/last-use.h"
#include "store/trust.h"

int reimport_hold(lamina_store *store, const char *chain_id, lamina_layer **ret)
{
        struct entry entry;
        int r = entry_find(store, SPACE_CHAIN, NULL, chain_id, &entry);

        return r < 0 ? r : handle_take(store, entry.view.id, HOLD_HIDDEN, ret);
}

static int keep_owned(lamina_store *store, slot_id id, const struct import_request *request)
{
        _cleanup_free_ void *merged = NULL;
        struct bytes labels;
        unsigned flags;
        ENTRY(entry);
        int r;

        r = entry_load(store, id, &entry);
        if (r >= 0)
                r = labels_merge(entry.record.labels, request->labels, request->n_labels, &merged,
                                 &labels.size);
        if (r < 0)
                return r;

        flags = (entry.view.flags & ~SLOT_HIDDEN) |
                (request->flags & LAMINA_IMPORT_EPHEMERAL ? 0 : SLOT_PINNED);
        if (flags == entry.view.flags && labels.size == entry.record.labels.size &&
            (labels.size == 0 || memcmp(merged, entry.record.labels.data, labels.size) == 0))
                return 0;

        labels.data = merged;
        entry.record.labels = labels;
        r = entry_update(store, id, &entry.record, flags);
        if (r < 0)
                return r;

        if (entry_shows(&entry))
                event_emit(store, LAMINA_EVENT_CHANGED, id, &entry.record);
        else
                event_layer_added(store, id, &entry.record);
        return 0;
}

/* Reading it all would make each pull of a present image slow, but this much is cheap. */
static bool has_tree(const lamina_store *store, slot_id id)
{
        return faccessat(store->layers_fd, DIRECTORY_PATH(store, id, LAYER_TREE), F_OK, AT_EACCESS) == 0;
}

int reimport_keep(lamina_store *store, slot_id id, const struct import_request *request)
{
        struct entry entry;
        int r;

        r = entry_peek(store, id, &entry);
        if (r >= 0 && ((entry.record.flags & RECORD_DAMAGED) || !has_tree(store, id)))
                return error_set(-EBADMSG, "the stored layer %s is damaged", entry.record.name);

        if (r >= 0)
                r = request->flags & LAMINA_IMPORT_NO_SYNC ? trust_verify(store, id) : trust_flush(store, id);
        if (r >= 0)
                r = entry_begin(store, id, OPERATION_UPDATE);
        if (r < 0)
                return r;

        last_use_touch(store, id, true);
        r = keep_owned(store, id, request);
        entry_end(store, id);
        return r;
}

static int swap_member(int from_fd, int to_fd, const char *name)
{
        if (renameat2(from_fd, name, to_fd, name, RENAME_EXCHANGE) == 0)
                return 0;
        if (errno != ENOENT)
                return -errno;

        /* One side lacks it, or both do. */
        if (renameat(from_fd, name, to_fd, name) == 0)
                return 0;
        if (errno == ENOENT && renameat(to_fd, name, from_fd, name) == 0)
                return 0;
        return errno == ENOENT ? 0 : -errno;
}

static int swap_files(lamina_store *store, slot_id id, slot_id fresh, bool fresh_is_flushed)
{
        static const char *const members[] = { LAYER_REASSEMBLY, LAYER_SPARE_RECORD, LAYER_DISPLACED,
                                               LAYER_TREE };
        _cleanup_close_ int from_fd = -EBADF, to_fd = -EBADF;
        uint32_t n_handles, n_mounts;
        char aside[32];
        int r;

        r = directory_make(store, id);
        if (r >= 0)
                r = from_fd = directory_open_member(store, fresh, NULL);
        if (r >= 0)
                r = to_fd = directory_open_member(store, id, NULL);
        if (r < 0)
                return r;

        /* The layer may count as flushed, whatever this import asked for. */
        r = fresh_is_flushed ? 0 : tree_flush(from_fd, &(struct tree_usage){ 0 });
        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(members); i++) {
                r = swap_member(from_fd, to_fd, members[i]);
                CRASH_POINT("heal-swapped");
        }

        /* Mounts of it or of a child may be using the old tree, which then stays for as long as the layer. */
        hold_count(store->segment, id, &n_handles, &n_mounts);
        (void) snprintf(aside, sizeof(aside), "damaged-%" PRIx64, fresh);
        if (r >= 0 && (n_mounts > 0 || link_next(store->segment, id, 0) != 0))
                (void) renameat(from_fd, LAYER_TREE, to_fd, aside);

        if (r >= 0)
                r = fsync(to_fd) < 0 ? -errno : directory_flush(store->layers_fd, ".");
        return r < 0 ? error_errno(r, "cannot replace the damaged layer's files") : 0;
}

int reimport_heal(lamina_store *store, slot_id id, slot_id fresh, bool fresh_is_flushed)
{
        struct entry entry;
        int r;

        r = entry_peek(store, id, &entry);
        if (r >= 0)
                r = entry.record.flags & RECORD_DAMAGED ? -EBADMSG : trust_compare(store, id);
        if (r != -EBADMSG)
                return r;

        r = entry_begin(store, id, OPERATION_IMPORT);
        if (r < 0)
                return r;

        /* Marked first, so that a kill between the swaps leaves it for the next import to heal. */
        r = trust_set_flags(store, id, RECORD_DAMAGED, 0);
        if (r >= 0)
                r = swap_files(store, id, fresh, fresh_is_flushed);
        if (r >= 0)
                r = trust_set_flags(store, id, 0, RECORD_DAMAGED | RECORD_UNVERIFIED);

        entry_end(store, id);
        return r;
}
