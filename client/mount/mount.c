/* SPDX-License-Identifier: Apache-2.0 */
#include "mount/mount.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "content/memory.h"
#include "content/mountable.h"
#include "content/reset.h"
#include "content/stack.h"
#include "core/directory.h"
#include "core/event.h"
#include "core/last-use.h"
#include "core/memory-place.h"
#include "core/mount-entry.h"
#include "core/reap.h"
#include "core/resolve.h"
#include "kernel/host.h"
#include "mount/detached.h"
#include "mount/mountpoint.h"
#include "shm/client.h"
#include "shm/crash.h"
#include "shm/wait.h"

struct mounting {
        lamina_store *store;
        struct lamina_mount_options options;
        struct entry layer;
        slot_id id;
        struct record record;
        char path[PATH_MAX];
        int fd;                  /* a detached mount, unless one at the path is shared */
        uint64_t early_sequence; /* of the layer's record, before open_early() */
};

/* Mounts inside the store that differ in their options get a directory each. */
static void choose_place_in_store(struct mounting *mounting)
{
        struct mount_fields *mount = &mounting->record.mount;
        uint64_t usual = mounting->layer.record.kind == LAMINA_KIND_ACTIVE ? 0 : LAMINA_MOUNT_READ_ONLY;
        char name[32] = LAYER_MOUNT;

        if (mount->flags != usual || mount->variant != 0)
                (void) snprintf(name, sizeof(name), LAYER_MOUNT "-%" PRIx64,
                                mount->variant << 8 | mount->flags);

        (mounting->layer.record.flags & RECORD_MEMORY ? memory_place_path : directory_path)(
                mounting->store, mounting->layer.view.id, name, mounting->path);
        mount->in_store = true;
}

static int describe(struct mounting *mounting)
{
        const char *target = mounting->options.target;
        struct stat st;

        if (mounting->layer.record.kind != LAMINA_KIND_ACTIVE)
                mounting->options.flags |= LAMINA_MOUNT_READ_ONLY;

        mounting->record = (struct record){
                .flags = RECORD_VOLATILE,
                .parent = mounting->layer.view.id,
                .created_usec = clock_usec(CLOCK_REALTIME),
                .mount.flags = mounting->options.flags & (MOUNT_RESTRICTIONS | LAMINA_MOUNT_DETACHED),
                .mount.variant =
                        detached_variant(mounting->store, mounting->layer.view.id, &mounting->options),
                .path = mounting->path,
                .for_namespace = mounting->options.for_namespace,
        };

        mounting->path[0] = '\0';
        if (target && (!realpath(target, mounting->path) || stat(mounting->path, &st) < 0))
                return error_errno(-errno, "cannot use the target %s", target);
        if (target && !S_ISDIR(st.st_mode))
                return error_set(-ENOTDIR, "the target %s is not a directory", target);
        if (!target && !(mounting->options.flags & LAMINA_MOUNT_DETACHED))
                choose_place_in_store(mounting);

        return host_namespace("mnt", &mounting->record.mount.mount_namespace);
}

/* Returns 1 if the layer is mounted at our path already. */
static int share(struct mounting *mounting)
{
        struct mount_fields *ours = &mounting->record.mount;
        struct hold_cursor cursor = { 0 };
        ENTRY(other);

        while (mounting->path[0] &&
               mount_entry_next(mounting->store, mounting->record.parent, &cursor, &other)) {
                if (strcmp(other.record.path, mounting->path) != 0 ||
                    !mount_entry_is_here(mounting->store, &other.record))
                        continue;
                if (other.record.mount.flags != ours->flags || other.record.mount.variant != ours->variant)
                        return error_set(-EBUSY, "it is already mounted at %s with other options",
                                         mounting->path);

                ours->device = other.record.mount.device;
                ours->inode = other.record.mount.inode;
                return 1;
        }
        return 0;
}

static int open_own(struct mounting *mounting)
{
        int r;

        if (mounting->fd < 0)
                mounting->fd = detached_open(mounting->store, &mounting->layer, &mounting->options);
        if (mounting->fd < 0)
                return mounting->fd;

        r = mount_entry_identify(mounting->fd, "", &mounting->record.mount);
        return r < 0 ? error_errno(r, "cannot examine the new mount") : 0;
}

static uint64_t sequence_of_layer(const struct mounting *mounting)
{
        return slot_note(mounting->store->segment, mounting->layer.view.id, NOTE_SEQUENCE);
}

/*
 * Does the slow part before the layer is ours, so that its other mounts need not queue. Those in the store
 * mostly share one overlay instead. A failure is left for the owner to meet again.
 */
static void open_early(struct mounting *mounting)
{
        if (detached_needs_owner(mounting->store, &mounting->layer, &mounting->options))
                return;

        KEEP_ERROR();
        mounting->early_sequence = sequence_of_layer(mounting);
        if (describe(mounting) >= 0 && !mounting->record.mount.in_store && share(mounting) == 0)
                (void) open_own(mounting);
}

/* A repair deletes the old tree of a layer that has no mount yet. It marks the layer as damaged meanwhile. */
static void close_early_if_outdated(struct mounting *mounting)
{
        if (mounting->fd >= 0 && (sequence_of_layer(mounting) != mounting->early_sequence ||
                                  (mounting->layer.record.flags & RECORD_DAMAGED)))
                closep(&mounting->fd);
}

static int make_place(const struct mounting *mounting)
{
        const lamina_store *store = mounting->store;
        int r = mkdirat(store->layers_fd, mounting->path, 0700) < 0 ? -errno : 0;

        if (r == -ENOSPC && (mounting->layer.record.flags & RECORD_MEMORY)) {
                memory_lend_inodes(store, &mounting->layer, true);
                r = mkdirat(store->layers_fd, mounting->path, 0700) < 0 ? -errno : 0;
                memory_lend_inodes(store, &mounting->layer, false);
        }
        return r < 0 && r != -EEXIST ? error_errno(r, "cannot create its mount point") : 0;
}

static int attach(struct mounting *mounting)
{
        char buffer[256];
        const char *path = mount_entry_path(mounting->store, &mounting->record, buffer);
        const int r = mounting->record.mount.in_store ? make_place(mounting) : 0;

        if (r < 0)
                return r;

        if (move_mount(mounting->fd, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH) < 0)
                return error_errno(-errno, "cannot attach it at %s", path);
        CRASH_POINT("mount-attached");

        closep(&mounting->fd);
        return 0;
}

static int make_mountpoint(struct mounting *mounting, lamina_mountpoint **ret)
{
        _cleanup_free_ char *path = mountpoint_public_path(mounting->store, &mounting->record);
        struct segment *segment = mounting->store->segment;
        lamina_mountpoint *mountpoint;
        int r;

        r = path ? mountpoint_new(mounting->store, mounting->id, *path ? path : NULL, &mountpoint)
                 : error_oom();
        if (r < 0)
                return r;

        r = hold_add(segment, mounting->id, client_self(segment), HOLD_AS_OWNER, &mountpoint->hold);
        if (r < 0) {
                mountpoint_free(mountpoint);
                return store_segment_error(mounting->store, r);
        }

        mountpoint->lasting = mounting->options.flags & LAMINA_MOUNT_PERSIST;
        mountpoint->fd = TAKE_FD(mounting->fd);
        *ret = mountpoint;
        return 0;
}

/* The disk has forgotten a removed writable layer, so a rebuild would delete its files under the mount. */
static int record_if_removed(const struct mounting *mounting)
{
        const slot_id layer = mounting->layer.view.id;
        int r;

        if (entry_marks(mounting->store, layer) & MARK_RECORD)
                return 0;

        entry_mark(mounting->store, layer, MARK_WRITING, 0);
        r = entry_save(mounting->store, layer);
        if (r >= 0)
                entry_mark(mounting->store, layer, 0, MARK_WRITING);
        return r;
}

/* A detached mount ends with its descriptor. So it is recorded while still detached, and no kill can leak it.
 */
static int mount_owned(struct mounting *mounting, lamina_mountpoint **ret)
{
        unsigned flags =
                RECORD_MOUNT | SLOT_LEAF | (mounting->options.flags & LAMINA_MOUNT_PERSIST ? SLOT_PINNED : 0);
        lamina_store *store = mounting->store;
        const uint64_t rollbacks = mounting->layer.record.rollbacks;
        slot_id layer = mounting->layer.view.id;
        hold_t *hold;
        int r;

        /* It may have been sealed or rolled back since we looked. */
        r = resolve_id(store, layer, true, &mounting->layer);
        if (r >= 0 && mounting->layer.record.rollbacks != rollbacks)
                return -ESTALE;
        if (r >= 0 && (mounting->layer.record.flags & RECORD_RESETTING))
                r = reset_finish_owned(store, layer) ?: resolve_id(store, layer, true, &mounting->layer);
        if (r < 0)
                return r;

        close_early_if_outdated(mounting);
        r = describe(mounting) ?: share(mounting);
        if (r > 0)
                closep(&mounting->fd);
        if (r == 0)
                r = open_own(mounting);
        if (r >= 0)
                r = entry_name(store, mounting->id, &mounting->record, flags, NULL);
        if (r >= 0)
                r = entry_save(store, mounting->id);
        if (r < 0)
                return r;

        r = hold_add(store->segment, layer, HOLDER_SLOT | slot_id_index(mounting->id), HOLD_AS_OWNER, &hold);
        if (r < 0)
                return store_segment_error(store, r);
        CRASH_POINT("mount-recorded");

        r = record_if_removed(mounting);
        if (r >= 0 && mounting->fd >= 0 && mounting->path[0])
                r = attach(mounting);
        if (r >= 0 && ret)
                r = make_mountpoint(mounting, ret);
        if (r < 0)
                return r;

        entry_publish(store, mounting->id);
        entry_mark(store, mounting->id, MARK_ANNOUNCED, 0);
        event_emit(store, LAMINA_EVENT_MOUNTED, layer, &mounting->layer.record);
        client_count(store->segment, COUNTER_MOUNTS, 1);

        last_use_touch(store, layer, mounting->layer.record.kind == LAMINA_KIND_COMMITTED);
        if (mounting->layer.record.parent && mounting->layer.record.kind != LAMINA_KIND_COMMITTED)
                last_use_touch(store, mounting->layer.record.parent, true);
        return 0;
}

static int attempt(struct mounting *mounting, lamina_mountpoint **ret)
{
        lamina_store *store = mounting->store;
        slot_id layer = mounting->layer.view.id;
        int r;

        r = mountable_prepare(store, &mounting->layer, MOUNTABLE_HERE)
                    ?: entry_reserve(store, OPERATION_MOUNT, &mounting->id);
        if (r < 0)
                return r;

        open_early(mounting);
        r = entry_begin(store, layer, OPERATION_MOUNT);
        if (r >= 0) {
                r = mount_owned(mounting, ret);
                closep(&mounting->fd);
                entry_end(store, layer);
        } else
                closep(&mounting->fd);

        if (r < 0)
                entry_discard(store, mounting->id);
        else
                entry_end(store, mounting->id);
        return r;
}

/* Whether the layer has fewer mounts than `before` once those that are as good as gone have gone. */
static bool has_lost_mounts(lamina_store *store, slot_id layer, uint32_t before)
{
        uint32_t n_handles, n_mounts;
        KEEP_ERROR();

        (void) mount_entry_reap(store, layer);
        hold_count(store->segment, layer, &n_handles, &n_mounts);
        return n_mounts < before;
}

static int run(struct mounting *mounting, lamina_mountpoint **ret)
{
        lamina_store *store = mounting->store;
        slot_id layer = mounting->layer.view.id;
        uint32_t n_handles, n_mounts;
        int r;

        /* A dead client's mount must not be shared, or stand in our way. */
        hold_count(store->segment, layer, &n_handles, &n_mounts);
        if (n_mounts > 0 && mounting->layer.record.kind == LAMINA_KIND_ACTIVE)
                reap_entry(store, layer);
        reap_now_and_then(store);

        r = attempt(mounting, ret);
        return r == -EBUSY && has_lost_mounts(store, layer, n_mounts) ? attempt(mounting, ret) : r;
}

int mount_layer(lamina_store *store, slot_id layer, const struct lamina_mount_options *options,
                lamina_mountpoint **ret)
{
        struct mounting mounting;
        uint64_t rollbacks;
        int r;

        mounting.store = store;
        mounting.options = *options;
        mounting.fd = -EBADF;
        r = resolve_id(store, layer, true, &mounting.layer);
        if (r < 0)
                return r;

        /* After a rollback, it is another parent that must be made mountable. */
        do {
                rollbacks = mounting.layer.record.rollbacks;
                r = run(&mounting, ret);
        } while (r < 0 && entry_peek(store, layer, &mounting.layer) >= 0 &&
                 mounting.layer.record.rollbacks != rollbacks);
        return r;
}
