/* SPDX-License-Identifier: Apache-2.0 */
/* Deleting a whole store. */
#include <fcntl.h>

#include "base/tree.h"
#include "common/closed-stdio.h"
#include "core/entry.h"
#include "core/lock-holder.h"
#include "core/memory-place.h"
#include "core/mount-entry.h"
#include "store/attach.h"
#include "store/open.h"

/* Returns how many it has ended. */
static int end_uncovered_mounts(lamina_store *store)
{
        int r = lamina_store_reap(store), n = 0;
        struct entry mount;

        for (uint64_t cursor = 0; r >= 0 && entry_next(store, RECORD_MOUNT, &cursor, &mount);) {
                r = mount_entry_end(store, mount.view.id, LAMINA_UNMOUNT_LAZY);
                n += r >= 0;
                r = r == -ENOENT || r == -EBUSY ? 0 : r;
        }
        return r < 0 ? r : n;
}

static int end_all_mounts(lamina_store *store)
{
        struct entry layer;
        int r;

        while ((r = end_uncovered_mounts(store)) > 0)
                continue;

        /* Any that is left lies under a mount that is not the store's, and this says where. */
        for (uint64_t cursor = 0; r >= 0 && entry_next(store, RECORD_LAYER, &cursor, &layer);)
                r = mount_entry_end_all(store, layer.view.id);

        for (uint64_t cursor = 0; r >= 0 && entry_next(store, RECORD_LAYER, &cursor, &layer);)
                if (layer.record.flags & RECORD_MEMORY)
                        r = memory_place_remove(store, layer.view.id);
        return r < 0 ? r : delete_thread_drain(store);
}

static int destroy(lamina_store *store)
{
        /* The layers go before the table, without which they would not count as a store's. */
        static const char *const files[] = { STORE_DATA,     STORE_DONORS,
                                             STORE_LAYERS,   STORE_OVERFLOW,
                                             STORE_EMPTY,    STORE_LAST_USE,
                                             STORE_SETTINGS, (STORE_SETTINGS ".new"),
                                             STORE_TABLE,    STORE_LOCK };
        char holders[256];
        int r;

        r = store_lock(store, F_WRLCK);
        if (r == -EAGAIN) {
                (void) store_lock(store, F_UNLCK);
                lock_holders_of_lock_file(store, holders, sizeof(holders));
                return error_set(-EBUSY, "it is in use by %s", holders);
        }
        if (r >= 0)
                r = end_all_mounts(store);
        if (r < 0)
                return r;

        (void) unlink(store->segment_path);
        for (size_t i = 0; i < ELEMENTSOF(files); i++) {
                r = tree_remove(store->root_fd, files[i], UINT64_MAX);
                if (r < 0)
                        return error_errno(r, "cannot delete \"%s\"", files[i]);
        }

        /* It stays if it is a mount point, or holds files that are not the store's. */
        (void) rmdir(store->root);
        return 0;
}

int lamina_store_destroy(const char *root)
{
        _cleanup_(store_freep) lamina_store *store = NULL;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        if (!root)
                return error_set(-EINVAL, "a store is destroyed only by its path");

        r = store_new(&store);
        if (r >= 0)
                r = store_configure(store, root, &(struct lamina_store_options){ 0 })
                            ?: store_open_directly(store, false);
        if (r < 0)
                return r;

        r = destroy(store);
        if (r < 0)
                r = error_prefix(r, "cannot destroy the store %s", store->root);

        KEEP_ERROR();
        store_close_directly(store);
        return r;
}
