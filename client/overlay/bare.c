/* SPDX-License-Identifier: Apache-2.0 */
#include "overlay/bare.h"

#include <fcntl.h>
#include <stdio.h>

#include "overlay/kernel.h"
#include "store/host.h"

/* A detached mount serves only the namespace that it came from, and each namespace has its own mounts. */
static uint64_t current_origin(const lamina_store *store)
{
        _cleanup_close_ int fd = open(OVERLAY_PATH(store, ".."), O_PATH | O_CLOEXEC);
        struct place place;
        KEEP_ERROR();

        return fd >= 0 && host_place(fd, &place) >= 0 ? place.mount : 0;
}

static struct bare_mount read_bare(lamina_store *store)
{
        struct bare_mount bare;

        pthread_mutex_lock(&store->mutex);
        bare = store->bare;
        pthread_mutex_unlock(&store->mutex);
        return bare;
}

static void make_bare(lamina_store *store, uint64_t origin)
{
        _cleanup_close_ int fd = overlay_clone_store(store);

        if (fd >= 0 && !overlay_takes_detached(fd))
                closep(&fd);

        pthread_mutex_lock(&store->mutex);
        if (store->bare.origin == 0)
                store->bare = (struct bare_mount){ TAKE_FD(fd), origin };
        pthread_mutex_unlock(&store->mutex);
}

const char *bare_mount_path(lamina_store *store, char buffer[static BARE_PATH_SIZE])
{
        uint64_t origin = current_origin(store);
        struct bare_mount bare;

        if (origin != 0 && read_bare(store).origin == 0)
                make_bare(store, origin);

        bare = read_bare(store);
        if (bare.fd < 0 || bare.origin != origin)
                return NULL;

        (void) snprintf(buffer, BARE_PATH_SIZE, "/proc/self/fd/%d/" STORE_LAYERS, bare.fd);
        return buffer;
}
