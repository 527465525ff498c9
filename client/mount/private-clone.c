/* SPDX-License-Identifier: Apache-2.0 */
#include "mount/private-clone.h"

#include <fcntl.h>
#include <stdio.h>

#include "core/directory.h"
#include "kernel/host.h"
#include "kernel/overlay.h"

/* A detached mount serves only the namespace that it came from, and each namespace has its own mounts. */
static uint64_t current_origin(const lamina_store *store)
{
        _cleanup_close_ int fd = open(MOUNT_PATH(store, ".."), O_PATH | O_CLOEXEC);
        struct file_location place;
        KEEP_ERROR();

        return fd >= 0 && host_locate(fd, &place) >= 0 ? place.mount : 0;
}

static struct private_clone read_clone(lamina_store *store)
{
        struct private_clone clone;

        pthread_mutex_lock(&store->mutex);
        clone = store->private_clone;
        pthread_mutex_unlock(&store->mutex);
        return clone;
}

static void make_clone(lamina_store *store, uint64_t origin)
{
        _cleanup_close_ int fd = overlay_clone_store(directory_home(store));

        if (fd >= 0 && !overlay_takes_detached(fd))
                closep(&fd);

        pthread_mutex_lock(&store->mutex);
        if (store->private_clone.origin == 0)
                store->private_clone = (struct private_clone){ TAKE_FD(fd), origin };
        pthread_mutex_unlock(&store->mutex);
}

const char *private_clone_path(lamina_store *store, char buffer[static PRIVATE_CLONE_PATH_SIZE])
{
        uint64_t origin = current_origin(store);
        struct private_clone clone;

        if (origin != 0 && read_clone(store).origin == 0)
                make_clone(store, origin);

        clone = read_clone(store);
        if (clone.fd < 0 || clone.origin != origin)
                return NULL;

        (void) snprintf(buffer, PRIVATE_CLONE_PATH_SIZE, "/proc/self/fd/%d/" STORE_LAYERS, clone.fd);
        return buffer;
}
