/* SPDX-License-Identifier: Apache-2.0 */
#include "mount/stage.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/text.h"
#include "content/memory.h"
#include "content/size-limit.h"
#include "core/directory.h"
#include "core/memory-place.h"
#include "kernel/id-map.h"
#include "kernel/overlay.h"
#include "shm/crash.h"

/* Removing a mount point also ends the copies that other namespaces have made of it. */
static void clear_place(const struct stage *stage, const char *place)
{
        const char *path = DIRECTORY_PATH(stage->store, stage->id, place);

        while (umount2(MOUNT_PATH(stage->store, path), MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
                continue;
        (void) unlinkat(stage->store->layers_fd, path, AT_REMOVEDIR);
}

static int offer(const struct stage *stage, struct staged_mount *mount, int namespace_fd, const char *place,
                 const char *member)
{
        const char *path = DIRECTORY_PATH(stage->store, stage->id, place);
        int r;

        (void) snprintf(mount->path, sizeof(mount->path), "/proc/self/fd/%d%s", mount->fd, member);

        r = namespace_fd >= 0 ? id_map_apply(mount->fd, namespace_fd) : 0;
        if (r < 0 || overlay_takes_detached(mount->fd))
                return r;

        /* Whoever died here before has left its mount. */
        clear_place(stage, place);

        mount->attached = true;
        if (mkdirat(stage->store->layers_fd, path, 0700) < 0 ||
            move_mount(mount->fd, "", AT_FDCWD, MOUNT_PATH(stage->store, path), MOVE_MOUNT_F_EMPTY_PATH) < 0)
                return error_errno(-errno, "cannot attach its files for overlayfs");
        CRASH_POINT("stage-attached");
        return 0;
}

static int stage_layers(struct stage *stage, int namespace_fd)
{
        stage->layers.fd = overlay_clone_store(directory_home(stage->store));
        if (stage->layers.fd < 0)
                return error_errno(stage->layers.fd, "cannot make a mount of the store for the id map");

        return offer(stage, &stage->layers, namespace_fd, LAYER_STAGED_LAYERS, "/" STORE_LAYERS);
}

static int stage_volume(struct stage *stage, bool in_memory, int namespace_fd)
{
        if (in_memory && namespace_fd < 0) {
                text_copy(stage->volume.path, sizeof(stage->volume.path),
                          MEMORY_PATH(stage->store, stage->id, NULL));
                return memory_check_here(stage->store, stage->id);
        }

        stage->volume.fd = (in_memory ? memory_clone : size_limit_open)(stage->store, stage->id);
        return stage->volume.fd < 0 ? stage->volume.fd
                                    : offer(stage, &stage->volume, namespace_fd, LAYER_STAGED_VOLUME, "");
}

int stage_open(const lamina_store *store, const struct entry *layer,
               const struct lamina_mount_options *options, int image_fd, struct stage *stage)
{
        _cleanup_close_ int namespace_fd = -EBADF;
        int r = 0;

        *stage = (struct stage){ store, layer->view.id, { .fd = -EBADF }, { .fd = -EBADF } };

        if (id_map_wanted(options)) {
                namespace_fd = id_map_open(options);
                r = namespace_fd < 0 ? namespace_fd : stage_layers(stage, namespace_fd);
                if (r >= 0 && image_fd >= 0)
                        r = id_map_apply(image_fd, namespace_fd);
        }
        if (r >= 0 && layer->record.size_limit)
                r = stage_volume(stage, layer->record.flags & RECORD_MEMORY, namespace_fd);
        return r;
}

void stage_done(struct stage *stage)
{
        if (!stage->store)
                return;

        closep(&stage->layers.fd);
        closep(&stage->volume.fd);
        if (stage->layers.attached)
                clear_place(stage, LAYER_STAGED_LAYERS);
        if (stage->volume.attached)
                clear_place(stage, LAYER_STAGED_VOLUME);
}
