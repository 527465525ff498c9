/* SPDX-License-Identifier: Apache-2.0 */
#include "content/image-mount.h"

#include "core/entry.h"
#include "kernel/erofs-mount.h"

static bool has_mounts(const lamina_store *store, slot_id layer)
{
        uint32_t n_handles, n_mounts;

        hold_count(store->segment, layer, &n_handles, &n_mounts);
        return n_mounts > 0;
}

/*
 * Whether the last layer to find itself alone on the image is no longer mounted. If so, `owned` takes its
 * place. It is a hint: a wrong yes costs the memory of a superblock, and a wrong no the time of a loop
 * device.
 */
static bool becomes_sole_user(const lamina_store *store, slot_id top, slot_id owned)
{
        const uint32_t last = slot_note(store->segment, top, NOTE_SOLE_USER);
        struct slot_view view;

        if (last != 0 && slot_peek(store->segment, slot_id_index(last), &view) >= 0 &&
            (uint32_t) view.id == last &&
            (has_mounts(store, view.id) ||
             (view.id != owned && view.owner != 0 && view.operation == OPERATION_MOUNT)))
                return false;

        slot_set_note(store->segment, top, NOTE_SOLE_USER, (uint32_t) owned);
        return true;
}

int image_mount_open(lamina_store *store, slot_id owned, slot_id top, const struct lower_trees *trees,
                     bool exclusive)
{
        const bool alone = becomes_sole_user(store, top, owned);
        _cleanup_close_ int image_fd = -EBADF;
        struct stat st;
        int fd;

        /* A repair or a conversion may have replaced the file. */
        if (!exclusive && store->kept_mount.layer == top && flattened_stat(store, top, trees, &st)) {
                fd = kept_mount_get(store, top, &st);
                if (fd >= 0)
                        return fd;
        }

        image_fd = flattened_open(store, owned, top, trees);
        fd = image_fd < 0 ? image_fd : erofs_mount(image_fd, alone);

        /* An image without a name is in memory, and serves one overlay. */
        if (fd >= 0 && !exclusive && fstat(image_fd, &st) == 0 && st.st_nlink > 0)
                kept_mount_offer(store, top, &st, fd);
        return fd;
}
