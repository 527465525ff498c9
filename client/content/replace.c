/* SPDX-License-Identifier: Apache-2.0 */
/* Healing: giving a damaged layer the files of a fresh copy. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/io.h"
#include "base/tree.h"
#include "content/content.h"
#include "core/directory.h"
#include "shm/crash.h"
#include "shm/link.h"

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

int content_replace(lamina_store *store, slot_id id, slot_id fresh, bool fresh_is_flushed)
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
