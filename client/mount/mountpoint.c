/* SPDX-License-Identifier: Apache-2.0 */
/* Mountpoints, and the calls that list and end mounts. */
#include "mount/mountpoint.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/sized.h"
#include "base/text.h"
#include "common/closed-stdio.h"
#include "content/memory.h"
#include "content/size-limit.h"
#include "core/mount-entry.h"
#include "core/resolve.h"
#include "core/vanished.h"
#include "kernel/host.h"
#include "shm/client.h"

int mountpoint_new(lamina_store *store, slot_id id, const char *path, lamina_mountpoint **ret)
{
        _cleanup_free_ lamina_mountpoint *mountpoint = calloc(1, sizeof(*mountpoint));

        if (!mountpoint)
                return error_oom();

        *mountpoint = (lamina_mountpoint){
                .store = store, .id = id, .fd = -EBADF, .path = path ? strdup(path) : NULL
        };
        if (path && !mountpoint->path)
                return error_oom();

        pthread_mutex_lock(&store->mutex);
        LIST_INSERT_HEAD(&store->mountpoints, mountpoint, siblings);
        pthread_mutex_unlock(&store->mutex);

        *ret = TAKE_PTR(mountpoint);
        return 0;
}

void mountpoint_free(lamina_mountpoint *mountpoint)
{
        lamina_store *store = mountpoint->store;

        closep(&mountpoint->fd);
        if (mountpoint->hold && !store->forked) {
                hold_drop(mountpoint->hold);
                delete_if_unused(store, mountpoint->id);
        }

        pthread_mutex_lock(&store->mutex);
        LIST_REMOVE(mountpoint, siblings);
        pthread_mutex_unlock(&store->mutex);

        free(mountpoint->path);
        free(mountpoint);
}

char *mountpoint_public_path(const lamina_store *store, const struct record *mount)
{
        char *path;

        if (!mount->mount.in_store)
                return strdup(mount->path);
        return asprintf(&path, "%s/" STORE_LAYERS "/%s", store->root, mount->path) < 0 ? NULL : path;
}

uint64_t lamina_mountpoint_id(const lamina_mountpoint *mountpoint)
{
        return mountpoint ? mountpoint->id : 0;
}

const char *lamina_mountpoint_path(const lamina_mountpoint *mountpoint)
{
        return mountpoint ? mountpoint->path : NULL;
}

/* Opened only on request, since a descriptor keeps a mount busy, also for those who share it. */
int lamina_mountpoint_fd(lamina_mountpoint *mountpoint)
{
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        if (!mountpoint)
                return error_set(-EINVAL, "the mountpoint is NULL");

        pthread_mutex_lock(&mountpoint->store->mutex);
        if (mountpoint->fd < 0 && mountpoint->path)
                mountpoint->fd = open(mountpoint->path, O_PATH | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
        r = mountpoint->fd < 0 ? error_errno(-errno, "cannot open %s", mountpoint->path ?: "the mount")
                               : mountpoint->fd;
        pthread_mutex_unlock(&mountpoint->store->mutex);
        return r;
}

static int make_lasting(lamina_store *store, slot_id id)
{
        struct entry mount;
        int r;

        r = entry_begin(store, id, OPERATION_UPDATE);
        if (r < 0)
                return r;

        r = entry_peek(store, id, &mount);
        if (r >= 0 && entry_shows(&mount))
                r = entry_update(store, id, NULL, mount.view.flags | SLOT_PINNED);

        entry_end(store, id);
        return r;
}

/* Its mount point is in the tmpfs, so deleting that ends it only from where the tmpfs shows. */
static int check_within_reach(const lamina_store *store, slot_id layer, slot_id id)
{
        ENTRY(mount);

        if (layer == 0 || !(entry_marks(store, layer) & MARK_MEMORY) || entry_load(store, id, &mount) < 0 ||
            !(mount.view.flags & SLOT_PINNED) || !mount.record.mount.in_store ||
            mount_entry_is_here(store, &mount.record) || vanished_judge(store, &mount) != MOUNT_PRESENT)
                return 0;
        return memory_check_here(store, layer);
}

static int end_mount(lamina_store *store, slot_id id, uint64_t flags)
{
        struct entry mount;
        slot_id layer = entry_peek(store, id, &mount) >= 0 ? mount.record.parent : 0;
        int r;

        r = check_within_reach(store, layer, id);
        if (r >= 0 && layer && !(mount.record.mount.flags & LAMINA_MOUNT_READ_ONLY))
                r = size_limit_write_back(store, layer);
        if (r >= 0)
                r = mount_entry_end(store, id, flags);
        if (r >= 0 && layer)
                size_limit_trim(store, layer);
        return r;
}

int mountpoint_unmount(lamina_mountpoint *mountpoint, uint64_t flags)
{
        if (flags & LAMINA_UNMOUNT_KEEP)
                return mountpoint->lasting ? 0 : make_lasting(mountpoint->store, mountpoint->id);
        return end_mount(mountpoint->store, mountpoint->id, flags);
}

static bool is_lasting(const struct entry *mount)
{
        return entry_type(mount) == RECORD_MOUNT && entry_shows(mount) && (mount->view.flags & SLOT_PINNED);
}

/* Prefers a count of our own namespace, and without a target, one inside the store. */
static int choose_lasting(const lamina_store *store, slot_id layer, const char *target, slot_id *ret)
{
        _cleanup_free_ char *first_path = NULL;
        struct hold_cursor cursor = { 0 };
        uint64_t our_namespace = 0;
        bool several = false;
        int best = -1;
        ENTRY(mount);

        (void) host_namespace("mnt", &our_namespace);

        while (mount_entry_next(store, layer, &cursor, &mount)) {
                _cleanup_free_ char *path = mountpoint_public_path(store, &mount.record);
                int rank = 2 * !!mount.record.mount.in_store +
                           (mount.record.mount.mount_namespace == our_namespace);

                if (!path)
                        return error_oom();
                if (!is_lasting(&mount) || (target && strcmp(path, target) != 0))
                        continue;

                several = several || (first_path && strcmp(first_path, path) != 0);
                if (!first_path)
                        first_path = TAKE_PTR(path);
                if (rank > best) {
                        best = rank;
                        *ret = mount.view.id;
                }
        }

        if (best < 0 && target)
                return error_set(-EINVAL, "it is not mounted at %s", target);
        if (best < 0)
                return mount_entry_refuse_busy(store, layer) < 0
                               ? error_set(
                                         -EINVAL,
                                         "only running clients have it mounted, and their mounts end with them")
                               : error_set(-EINVAL, "it is not mounted");
        return best < 2 && several ? error_set(-EINVAL, "it is mounted in several places (name one)") : 0;
}

int mountpoint_end_lasting(lamina_store *store, const struct entry *layer, const char *target, uint64_t flags)
{
        _cleanup_free_ char *absolute = target ? realpath(target, NULL) : NULL;
        slot_id id = 0;
        int r;

        do
                r = choose_lasting(store, layer->view.id, absolute ?: target, &id)
                            ?: end_mount(store, id, flags);
        while (r == -ENOENT);

        return r < 0 ? error_prefix(r, "cannot unmount \"%s\"", layer->record.name) : 0;
}

int mountpoint_end_id(lamina_store *store, slot_id mount_id, uint64_t flags)
{
        struct entry mount;
        int r;

        r = entry_peek(store, mount_id, &mount) >= 0 && is_lasting(&mount) ? end_mount(store, mount_id, flags)
                                                                           : -ENOENT;
        return r == -ENOENT ? error_set(r, "no lasting mount has the id %" PRIu64, mount_id) : r;
}

static int describe(const lamina_store *store, const struct entry *mount, struct lamina_mount_info *ret)
{
        _cleanup_free_ char *path = mountpoint_public_path(store, &mount->record);
        struct lamina_mount_info info = {
                .flags = mount->record.mount.flags,
                .id = mount->view.id,
                .layer_id = mount->record.parent,
                .created_usec = mount->record.created_usec,
                .mount_namespace = mount->record.mount.mount_namespace,
                .for_namespace = mount->record.for_namespace,
        };
        struct client_view owner;
        uint32_t holder;

        if (!path)
                return error_oom();
        text_copy(info.path, sizeof(info.path), path);

        if (mount->view.flags & SLOT_PINNED)
                info.flags |= LAMINA_MOUNT_PERSIST;
        else if (hold_next(store->segment, info.id, &(struct hold_cursor){ 0 }, &holder) &&
                 client_describe(store->segment, holder, &owner))
                info.pid = owner.pid;

        return result_write(ret, &info, sizeof(info)) ?: 1;
}

/* A lasting mount loses its pin before it dies, unless its maker failed or was killed before publishing it.
 */
static bool was_published(const struct entry *mount)
{
        return mount->view.state == SLOT_READY ||
               (mount->view.state == SLOT_DYING && !(mount->view.flags & SLOT_PINNED));
}

int lamina_mount_next(lamina_store *store, uint64_t layer_id, uint64_t *cursor,
                      struct lamina_mount_info *info)
{
        struct hold_cursor holds;
        ENTRY(entry);
        int r;

        r = store_check_cursor(store, cursor) ?: resolve_id(store, layer_id, true, &entry);
        if (r < 0)
                return r;

        holds = hold_cursor_unpack(*cursor);
        while (r == 0 && mount_entry_next(store, layer_id, &holds, &entry))
                if (was_published(&entry))
                        r = describe(store, &entry, info);

        *cursor = hold_cursor_pack(holds);
        return r;
}
