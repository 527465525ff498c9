/* SPDX-License-Identifier: Apache-2.0 */
#include "core/kept-mount.h"

#include <fcntl.h>

#include "core/store.h"
#include "shm/wait.h"

#define IDLE_MSEC 1000

static bool is_idle(const struct kept_mount *kept)
{
        return clock_age_msec(kept->used_msec) >= IDLE_MSEC;
}

static int copy_of(int fd)
{
        return fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

int kept_mount_get(lamina_store *store, slot_id layer, const struct stat *image)
{
        struct kept_mount *kept = &store->kept_mount;
        LOCKED(&store->mutex);
        int fd;

        if (kept->layer != layer || kept->fd < 0 || kept->device != image->st_dev ||
            kept->inode != image->st_ino)
                return -ENOENT;

        kept->used_msec = clock_msec();
        fd = copy_of(kept->fd);
        return fd < 0 ? -ENOENT : fd;
}

/* Closing the last descriptor of a mount is slow, so here and below it comes after the unlock. */
void kept_mount_offer(lamina_store *store, slot_id layer, const struct stat *image, int fd)
{
        struct kept_mount *kept = &store->kept_mount;
        _cleanup_close_ _unused_ int previous = -EBADF;
        LOCKED(&store->mutex);

        previous = kept->fd;
        kept->fd = kept->layer == layer && !is_idle(kept) ? copy_of(fd) : -EBADF;
        kept->layer = layer;
        kept->used_msec = clock_msec();
        kept->device = image->st_dev;
        kept->inode = image->st_ino;
}

void kept_mount_drop(lamina_store *store)
{
        _cleanup_close_ _unused_ int previous = -EBADF;
        LOCKED(&store->mutex);

        previous = TAKE_FD(store->kept_mount.fd);
        store->kept_mount.layer = 0;
}

void kept_mount_expire(lamina_store *store, slot_id gone)
{
        const slot_id layer = store->kept_mount.layer;

        if (layer != 0 && (layer == gone || is_idle(&store->kept_mount)))
                kept_mount_drop(store);
}
