/* SPDX-License-Identifier: Apache-2.0 */
#include "core/mount-entry.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "core/directory.h"
#include "core/event.h"
#include "core/reap.h"
#include "core/vanished.h"
#include "kernel/host.h"
#include "kernel/mount-table.h"
#include "kernel/overlay.h"
#include "shm/client.h"
#include "shm/crash.h"

/* A child that another thread has forked keeps our descriptors, and so the mount busy, until it execs. */
#define BUSY_ATTEMPTS 20
#define BUSY_PAUSE_USEC 5000

hold_t *mount_entry_next(const lamina_store *store, slot_id layer, struct hold_cursor *cursor,
                         struct entry *entry)
{
        struct slot_view view;
        uint32_t holder;

        for (hold_t *hold; (hold = hold_next(store->segment, layer, cursor, &holder));)
                if ((holder & HOLDER_SLOT) && slot_peek(store->segment, holder & ~HOLDER_SLOT, &view) >= 0 &&
                    entry_load(store, view.id, entry) >= 0 && entry_type(entry) == RECORD_MOUNT &&
                    entry->record.parent == layer && entry->record.path)
                        return hold;
        return NULL;
}

/* A place in the store is recorded from layers/, since clients may reach the store by different paths. */
const char *mount_entry_path(const lamina_store *store, const struct record *mount, char buffer[static 256])
{
        return mount->mount.in_store ? overlay_path(directory_home(store), mount->path, buffer) : mount->path;
}

/*
 * A device number is used again at once, and inode numbers repeat between filesystems: the roots of all
 * layers with a size limit have the same. So the time of birth counts too.
 */
int mount_entry_identify(int dir_fd, const char *path, struct mount_fields *mount)
{
        struct statx st;

        if (statx(dir_fd, path, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &st) < 0)
                return -errno;

        mount->device = makedev(st.stx_dev_major, st.stx_dev_minor);
        mount->inode = st.stx_ino;
        if (st.stx_mask & STATX_BTIME)
                mount->inode ^= (uint64_t) st.stx_btime.tv_nsec << 32 | (uint32_t) st.stx_btime.tv_sec;
        return 0;
}

bool mount_entry_is_root(int dir_fd, const char *path, const struct mount_fields *mount)
{
        struct mount_fields found = { 0 };

        return mount_entry_identify(dir_fd, path, &found) >= 0 && found.device == mount->device &&
               found.inode == mount->inode;
}

bool mount_entry_is_here(const lamina_store *store, const struct record *mount)
{
        char buffer[256];

        return mount->path[0] &&
               mount_entry_is_root(AT_FDCWD, mount_entry_path(store, mount, buffer), &mount->mount);
}

bool mount_entry_has_path(const struct record *mount, const char *path)
{
        size_t length = strlen(path), wanted = strlen(mount->path);

        return length >= wanted &&
               strcmp(path + (mount->mount.in_store ? length - wanted : 0), mount->path) == 0;
}

static hold_t *find_hold(const lamina_store *store, const struct entry *mount)
{
        struct hold_cursor cursor = { 0 };
        struct slot_view layer;
        uint32_t holder;

        if (slot_peek(store->segment, slot_id_index(mount->record.parent), &layer) < 0 ||
            layer.id != mount->record.parent)
                return NULL;

        for (hold_t *hold; (hold = hold_next(store->segment, layer.id, &cursor, &holder));)
                if (holder == (HOLDER_SLOT | slot_id_index(mount->view.id)))
                        return hold;
        return NULL;
}

/* A place in the store is unmounted in all namespaces at once, so there every count matters. */
static bool is_shared(const lamina_store *store, const struct entry *mount)
{
        const struct mount_fields *ours = &mount->record.mount;
        struct hold_cursor cursor = { 0 };
        ENTRY(other);

        while (mount_entry_next(store, mount->record.parent, &cursor, &other)) {
                const struct mount_fields *theirs = &other.record.mount;

                if (other.view.id != mount->view.id && strcmp(other.record.path, mount->record.path) == 0 &&
                    (ours->in_store ||
                     (ours->device == theirs->device && ours->mount_namespace == theirs->mount_namespace)))
                        return true;
        }
        return false;
}

static int unmount_path(const char *path, uint64_t flags)
{
        for (unsigned attempt = 0;; attempt++) {
                if (umount2(path, UMOUNT_NOFOLLOW | (flags & LAMINA_UNMOUNT_LAZY ? MNT_DETACH : 0)) == 0 ||
                    errno == EINVAL || errno == ENOENT)
                        return 0;
                if (errno != EBUSY)
                        return error_errno(-errno, "cannot unmount %s", path);
                if (attempt == BUSY_ATTEMPTS)
                        return error_set(-EBUSY, "files under %s are in use (close them, or unmount lazily)",
                                         path);
                usleep(BUSY_PAUSE_USEC);
        }
}

static int is_listed_as(const void *userdata, const struct listed_overlay *listed)
{
        const struct record *mount = userdata;

        return mount_table_is_of(listed, mount->parent, mount->mount.device) &&
               strcmp(listed->path, mount->path) == 0;
}

/* The kernel unmounts only what a path leads to, so a covered mount must keep its record until it shows. */
static int refuse_covered(const struct record *mount)
{
        uint64_t our_namespace;
        int r;

        r = host_namespace("mnt", &our_namespace);
        if (r < 0 || our_namespace != mount->mount.mount_namespace)
                return r;

        r = mount_table_each(is_listed_as, mount);
        return r > 0 ? error_set(-EBUSY, "another mount covers the one at %s (unmount that first)",
                                 mount->path)
                     : r;
}

static int unmount(const lamina_store *store, const struct record *mount, uint64_t flags)
{
        char buffer[256];
        int r;

        /* A caller's target may show something else by now: ours is unmounted, covered or in another tree. */
        if (mount->mount.in_store || mount_entry_is_here(store, mount))
                r = unmount_path(mount_entry_path(store, mount, buffer), flags);
        else
                r = refuse_covered(mount);

        /* Removing a mount point detaches it in every namespace that has a copy. */
        if (r >= 0 && mount->mount.in_store)
                (void) unlinkat(store->layers_fd, mount->path, AT_REMOVEDIR);
        return r;
}

static int detach_owned(lamina_store *store, const struct entry *mount, hold_t *hold, uint64_t flags)
{
        struct entry layer;
        bool has_layer;
        int r;

        if (mount->record.path[0] && !is_shared(store, mount)) {
                entry_mark(store, mount->view.id, MARK_ENDING, 0);
                r = unmount(store, &mount->record, flags);
                if (r < 0) {
                        if (r == -EBUSY)
                                entry_mark(store, mount->view.id, 0, MARK_ENDING);
                        return r;
                }
        }
        CRASH_POINT("mount-detached");

        has_layer = entry_peek(store, mount->record.parent, &layer) >= 0;
        if (has_layer && layer.record.kind == LAMINA_KIND_ACTIVE)
                slot_set_note(store->segment, mount->record.parent, NOTE_LAST_DEVICE,
                              mount->record.mount.device);
        hold_drop(hold);
        client_count(store->segment, COUNTER_UNMOUNTS, 1);
        if (has_layer && (entry_marks(store, mount->view.id) & MARK_ANNOUNCED))
                event_emit(store, LAMINA_EVENT_UNMOUNTED, layer.view.id, &layer.record);
        return 0;
}

int mount_entry_detach(lamina_store *store, const struct entry *mount, uint64_t flags)
{
        slot_id layer = mount->record.parent;
        hold_t *hold = mount->record.path ? find_hold(store, mount) : NULL;
        int r;

        /* Only this entry's owner drops the hold, and while it stands the layer is READY. */
        if (!hold)
                return 0;

        r = entry_begin(store, layer, OPERATION_UNMOUNT);
        if (r < 0)
                return r;

        r = detach_owned(store, mount, hold, flags);
        entry_end(store, layer);
        return r;
}

static int hide(lamina_store *store, const struct entry *mount)
{
        return entry_update(store, mount->view.id, NULL, (mount->view.flags & ~SLOT_PINNED) | SLOT_HIDDEN);
}

int mount_entry_settle(lamina_store *store, slot_id id)
{
        ENTRY(mount);
        int r;

        if (entry_peek(store, id, &mount) < 0 || entry_type(&mount) != RECORD_MOUNT || !entry_shows(&mount))
                return 0;

        /* An unmount that was begun is finished, unless it would have been refused. */
        if (entry_marks(store, id) & MARK_ENDING) {
                r = entry_load(store, id, &mount) ?: mount_entry_detach(store, &mount, 0);
                if (r < 0 && r != -EBUSY)
                        return r;
        }
        return find_hold(store, &mount) ? 0 : hide(store, &mount);
}

int mount_entry_end(lamina_store *store, slot_id id, uint64_t flags)
{
        ENTRY(mount);
        int r;

        r = entry_begin(store, id, OPERATION_UNMOUNT);
        if (r < 0)
                return r;

        r = entry_load(store, id, &mount);
        if (r >= 0 && (entry_type(&mount) != RECORD_MOUNT || !entry_shows(&mount)))
                r = -ENOENT;
        if (r >= 0)
                r = mount_entry_detach(store, &mount, flags);

        /* It is unmounted, so a failure to write that down is not the caller's. */
        if (r >= 0 && hide(store, &mount) < 0)
                reap_later(store, id);
        else
                entry_end(store, id);
        return r;
}

int mount_entry_end_all(lamina_store *store, slot_id layer)
{
        struct hold_cursor cursor = { 0 };
        ENTRY(mount);

        while (mount_entry_next(store, layer, &cursor, &mount)) {
                int r = mount.view.state == SLOT_READY
                                ? mount_entry_end(store, mount.view.id, LAMINA_UNMOUNT_LAZY)
                                : entry_wait(store, mount.view.id, store->timeout_usec, NULL, NULL);

                if (r < 0 && r != -ENOENT)
                        return r;
        }
        return 0;
}

static int await_unowned(lamina_store *store, slot_id id)
{
        struct slot_view view;
        int r = 0;

        while (r >= 0 && slot_peek(store->segment, slot_id_index(id), &view) >= 0 && view.id == id &&
               view.owner != 0)
                r = entry_wait(store, id, store->timeout_usec, NULL, NULL);
        return r;
}

int mount_entry_reap(lamina_store *store, slot_id layer)
{
        struct hold_cursor cursor = { 0 };
        ENTRY(mount);
        int r = 0;

        if (!hold_any(store->segment, layer))
                return 0;
        reap_entry(store, layer);

        /* Another heir may have come first: to take the mount over, and then again to delete it. */
        while (r >= 0 && mount_entry_next(store, layer, &cursor, &mount)) {
                r = await_unowned(store, mount.view.id);
                if (r >= 0) {
                        vanished_forget(store, mount.view.id);
                        reap_entry(store, mount.view.id);
                        r = await_unowned(store, mount.view.id);
                }
        }
        return r;
}

int mount_entry_refuse_busy(const lamina_store *store, slot_id layer)
{
        static const char advice[] = "(unmount it, or use --force)";
        ENTRY(mount);

        if (!mount_entry_next(store, layer, &(struct hold_cursor){ 0 }, &mount))
                return 0;
        if (!mount.record.path[0])
                return error_set(-EBUSY, "mounted, as a detached mount %s", advice);
        if (mount.record.mount.in_store)
                return error_set(-EBUSY, "mounted at %s/" STORE_LAYERS "/%s %s", store->root,
                                 mount.record.path, advice);
        return error_set(-EBUSY, "mounted at %s %s", mount.record.path, advice);
}
