/* SPDX-License-Identifier: Apache-2.0 */
#include "mount/detached.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/tree.h"
#include "content/arrival.h"
#include "content/memory.h"
#include "content/mountable.h"
#include "content/upper.h"
#include "core/directory.h"
#include "core/mount-entry.h"
#include "kernel/id-map.h"
#include "kernel/mount-table.h"
#include "kernel/overlay.h"
#include "mount/job-copies.h"
#include "mount/join.h"
#include "mount/private-clone.h"
#include "mount/stage.h"
#include "records/checksum.h"
#include "shm/crash.h"

/* A superblock may outlive its last mount for a moment, in a child that has forked and not yet exec'd. */
#define LINGER_ATTEMPTS 10

/* A shallower stack gains little from the private clone, and keeps readable paths in the mount table. */
#define DEEP_STACK 4

static uint64_t variant_of(const struct lamina_mount_options *options)
{
        uint64_t parts[3] = { 0 };

        if (!options->selinux_label && options->n_uid_map == 0 && options->n_gid_map == 0)
                return 0;

        if (options->selinux_label)
                parts[0] = checksum(options->selinux_label, strlen(options->selinux_label));
        parts[1] = checksum(options->uid_map, options->n_uid_map * sizeof(*options->uid_map));
        parts[2] = checksum(options->gid_map, options->n_gid_map * sizeof(*options->gid_map));
        return checksum(parts, sizeof(parts)) | 1;
}

uint64_t detached_variant(const lamina_store *store, slot_id layer,
                          const struct lamina_mount_options *options)
{
        struct entry kind;
        ENTRY(mount);

        if ((options->flags & LAMINA_MOUNT_AS_IS) && entry_peek(store, layer, &kind) >= 0 &&
            kind.record.kind == LAMINA_KIND_ACTIVE &&
            mount_entry_next(store, layer, &(struct hold_cursor){ 0 }, &mount))
                return mount.record.mount.variant;
        return variant_of(options);
}

static int clone_checked(int dir_fd, const char *path, const struct mount_fields *mount)
{
        _cleanup_close_ int fd = open_tree(
                dir_fd, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);

        return fd >= 0 && mount_entry_is_root(fd, "", mount) ? TAKE_FD(fd) : -ENOENT;
}

/* A detached mount can be reached only by the client that has its descriptor, and only since Linux 6.15. */
static int clone_detached(lamina_store *store, const struct entry *mount)
{
        const lamina_mountpoint *mountpoint;
        int fd = -ENOENT;

        pthread_mutex_lock(&store->mutex);
        LIST_FOREACH(mountpoint, &store->mountpoints, siblings)
        if (mountpoint->id == mount->view.id)
                fd = clone_checked(mountpoint->fd, "", &mount->record.mount);
        pthread_mutex_unlock(&store->mutex);
        return fd;
}

/* -ENOENT, with no message, if none of its mounts is within reach. */
static int clone_existing(lamina_store *store, slot_id layer, uint64_t variant)
{
        struct hold_cursor cursor = { 0 };
        int fd = -ENOENT;
        ENTRY(mount);

        while (fd < 0 && mount_entry_next(store, layer, &cursor, &mount)) {
                char buffer[256];

                if (mount.record.mount.variant == variant)
                        fd = mount.record.path[0]
                                     ? clone_checked(AT_FDCWD, mount_entry_path(store, &mount.record, buffer),
                                                     &mount.record.mount)
                                     : clone_detached(store, &mount);
        }
        return fd;
}

static int join_existing(const lamina_store *store, slot_id layer, uint64_t variant)
{
        struct hold_cursor cursor = { 0 };
        int fd = -ENOENT;
        ENTRY(mount);

        while (fd < 0 && mount_entry_next(store, layer, &cursor, &mount))
                if (mount.record.mount.variant == variant)
                        fd = join_mount(store, &mount);
        return fd;
}

static int refuse_live(const lamina_store *store, slot_id layer, uint64_t variant)
{
        ENTRY(mount);

        if (!mount_entry_next(store, layer, &(struct hold_cursor){ 0 }, &mount))
                return error_set(
                        -EBUSY, "an earlier mount of it is still in use, by an open file or in another mount "
                                "namespace");
        if (mount.record.mount.variant != variant)
                return error_set(-EBUSY, "it is already mounted with another id map or SELinux label");
        return error_set(
                -EBUSY, "it is already mounted where this process cannot share the mount: %s",
                mount.record.path[0]
                        ? "in another mount namespace"
                        : "as a detached mount, or by the service for a job (before Linux 6.15, run `laminactl mount` on a layer before jobs share it)");
}

/* A volatile mount leaves one, in case the machine crashed under it. After a crash the layer is gone. */
static void remove_volatile_marker(const lamina_store *store, const struct overlay *overlay)
{
        _cleanup_close_ int fd =
                overlay->work ? openat(store->layers_fd, overlay->work, O_PATH | O_DIRECTORY | O_CLOEXEC)
                              : -EBADF;

        if (fd >= 0)
                (void) tree_remove(fd, "work/incompat", UINT64_MAX);
}

static int check_upper_idle(lamina_store *store, slot_id id, const struct overlay *overlay, uint64_t variant)
{
        uint32_t n_handles, n_mounts;
        int r;

        hold_count(store->segment, id, &n_handles, &n_mounts);
        if (n_mounts == 0 && (entry_marks(store, id) & MARK_MEMORY))
                memory_detach_mounts(store, id);

        for (unsigned attempt = 0; (r = overlay_is_live(overlay)) > 0; attempt++) {
                /* Whoever died in the middle of a mount the old way has left it here. */
                if (attempt == 0 &&
                    umount2(MOUNT_PATH(store, overlay->scratch), MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
                        continue;
                if (n_mounts > 0 || attempt == LINGER_ATTEMPTS)
                        return refuse_live(store, id, variant);

                /* Again later, for a job that was only starting. */
                if (attempt % 4 == 1)
                        job_copies_detach(store, id);
                usleep(500U << attempt);
        }
        return r;
}

static int claim_upper(lamina_store *store, slot_id id, const struct overlay *overlay, uint64_t variant)
{
        int r = 0;

        if (entry_marks(store, id) & MARK_MOUNTED) {
                r = check_upper_idle(store, id, overlay, variant);
                if (r >= 0)
                        remove_volatile_marker(store, overlay);
        }

        if (r >= 0)
                entry_mark(store, id, MARK_MOUNTED, MARK_ENGINE_ONLY);
        return r;
}

int detached_refuse_live(lamina_store *store, slot_id id)
{
        struct overlay overlay = { .home = directory_home(store) };
        char scratch[DIRECTORY_PATH_SIZE];
        struct upper_paths upper;

        /* An engine answers for its own mounts, and each probe leaves a line in the kernel's log. */
        if ((entry_marks(store, id) & (MARK_MOUNTED | MARK_ENGINE_ONLY)) != MARK_MOUNTED)
                return 0;

        upper_locate(store, id, NULL, &upper);
        overlay.upper = upper.tree;
        overlay.scratch = directory_path(store, id, LAYER_SCRATCH, scratch);
        return check_upper_idle(store, id, &overlay, 0);
}

/* Makes the directories that the overlay needs, and completes its stack. `image_fd` is as for mountable.h. */
static int prepare_trees(lamina_store *store, const struct entry *layer, enum mountable_use use,
                         struct stack *lowers, struct arrival_trees *arriving, int *image_fd)
{
        bool active = layer->record.kind == LAMINA_KIND_ACTIVE;
        slot_id id = layer->view.id;
        int r;

        r = stack_of(store, layer, lowers) ?: arrival_find_trees(store, lowers, arriving);
        if (r >= 0 && active && !layer->record.size_limit)
                r = upper_prepare(store, id, stack_top(lowers));
        if (r >= 0 && !active)
                r = directory_make(store, id);
        if (r >= 0)
                r = mountable_resolve(store, id, lowers, use, image_fd);
        if (r != 0)
                return r < 0 ? r : 0;

        /* Without an upper directory it takes two lower ones, and they may not be the same. */
        if (!active && lowers->n == 0)
                r = upper_prepare(store, id, NULL) ?: stack_add_layer(store, id, lowers);
        if (r >= 0 && lowers->n < (active ? 1U : 2U))
                r = stack_add(lowers, EMPTY_TREE_PATH);
        return r;
}

static int create(lamina_store *store, const struct entry *layer, const struct lamina_mount_options *options)
{
        char source[OVERLAY_SOURCE_SIZE], scratch[DIRECTORY_PATH_SIZE], clone[PRIVATE_CLONE_PATH_SIZE];
        struct arrival_trees arriving;
        struct upper_paths upper;
        _cleanup_(stack_done) struct stack lowers = { 0 };
        _cleanup_(stage_done) struct stage stage = { 0 };
        _cleanup_close_ int image_fd = -EBADF;
        slot_id id = layer->view.id;
        struct overlay overlay = {
                .home = directory_home(store),
                .source = source,
                .selinux_label = options->selinux_label,
                .scratch = directory_path(store, id, LAYER_SCRATCH, scratch),
        };
        int r;

        /* Only these attach something in the directory of a layer in memory, which may not have one yet. */
        if ((layer->record.flags & RECORD_MEMORY) && (id_map_wanted(options) || !overlay_has_new_options())) {
                r = directory_make(store, id);
                if (r < 0)
                        return r;
        }

        r = prepare_trees(store, layer, id_map_wanted(options) ? MOUNTABLE_MAPPED : MOUNTABLE_HERE, &lowers,
                          &arriving, &image_fd)
                    ?: stage_open(store, layer, options, image_fd, &stage);
        if (r < 0)
                return r;

        mount_table_source(id, image_fd >= 0 ? store->layers_fd : -EBADF, source);
        overlay.lowers = lowers.paths;
        overlay.n_lowers = lowers.n;
        overlay.data = image_fd >= 0 ? DATA_TREE_PATH : NULL;
        overlay.more_data = arriving.paths;
        if (stage.layers.fd >= 0)
                overlay.layers = stage.layers.path;
        else if (lowers.n >= DEEP_STACK)
                overlay.lower_layers = private_clone_path(store, clone);

        if (layer->record.kind == LAMINA_KIND_ACTIVE) {
                upper_locate(store, id, stage.volume.path[0] ? stage.volume.path : NULL, &upper);
                overlay.upper = upper.tree;
                overlay.work = upper.work;
                /* A tmpfs has nothing to flush, and the option costs three files. */
                overlay.is_volatile =
                        (layer->record.flags & (RECORD_VOLATILE | RECORD_MEMORY)) == RECORD_VOLATILE;
                r = claim_upper(store, id, &overlay, variant_of(options));
        }
        if (r >= 0)
                r = overlay_create(&overlay);

        if (r == -ENOSPC && (layer->record.flags & RECORD_MEMORY)) {
                memory_lend_inodes(store, layer, true);
                r = overlay_create(&overlay);
                memory_lend_inodes(store, layer, false);
        }
        if (r >= 0 && overlay.upper)
                entry_mark(store, id, 0, MARK_LOST_WRITES);
        return r;
}

static int apply_flags(int fd, uint64_t flags)
{
        struct mount_attr attributes = {
                .attr_set = (flags & LAMINA_MOUNT_READ_ONLY ? MOUNT_ATTR_RDONLY : 0) |
                            (flags & LAMINA_MOUNT_NOSUID ? MOUNT_ATTR_NOSUID : 0) |
                            (flags & LAMINA_MOUNT_NODEV ? MOUNT_ATTR_NODEV : 0) |
                            (flags & LAMINA_MOUNT_NOEXEC ? MOUNT_ATTR_NOEXEC : 0),
                .propagation = MS_PRIVATE,
        };

        /* A clone starts with its original's flags, and as its peer. */
        attributes.attr_clr = (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC) &
                              ~attributes.attr_set;

        if (mount_setattr(fd, "", AT_EMPTY_PATH, &attributes, sizeof(attributes)) < 0)
                return error_errno(-errno, "cannot set the mount's flags");
        return 0;
}

/* An id map, and an old kernel, need a place in the layer's directory for a moment. */
bool detached_needs_owner(const lamina_store *store, const struct entry *layer,
                          const struct lamina_mount_options *options)
{
        return record_kind(&layer->record) != LAMINA_KIND_COMMITTED || layer->record.size_limit != 0 ||
               !(entry_marks(store, layer->view.id) & MARK_DIRECTORY) || id_map_wanted(options) ||
               !overlay_has_new_options();
}

int detached_open(lamina_store *store, const struct entry *layer, const struct lamina_mount_options *options)
{
        const slot_id id = layer->view.id;
        const uint64_t variant = detached_variant(store, id, options);
        _cleanup_close_ int fd = clone_existing(store, id, variant);
        bool cloned;
        int r = 0;

        /* Any other layer can have a superblock in each namespace. */
        if (fd < 0 && (options->flags & LAMINA_MOUNT_JOIN) && layer->record.kind == LAMINA_KIND_ACTIVE)
                fd = join_existing(store, id, variant);

        cloned = fd >= 0;
        if (!cloned)
                fd = variant == variant_of(options) ? create(store, layer, options)
                                                    : refuse_live(store, id, variant);
        if (fd < 0)
                return fd;
        CRASH_POINT("overlay-created");

        if (cloned || (options->flags & MOUNT_RESTRICTIONS))
                r = apply_flags(fd, options->flags);
        return r < 0 ? r : TAKE_FD(fd);
}
