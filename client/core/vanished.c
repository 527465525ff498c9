/* SPDX-License-Identifier: Apache-2.0 */
#include "core/vanished.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "core/mount-entry.h"
#include "kernel/mount-namespace.h"
#include "kernel/mount-table.h"

/* A namespace that has the number but no process may have begun just after we looked at the processes. */
#define LOOKS 4

struct search {
        const struct record *mount;
        char source[OVERLAY_SOURCE_SIZE];
        pid_t pid;          /* whose table is being read */
        bool any_path;      /* it may have been moved, or have propagated to where its path is another */
        bool number_in_use; /* we have read the table of a namespace with the recorded number */
        uint64_t read[256]; /* a cache of the other namespaces whose tables we have read */
};

/* Ids and devices both repeat between stores. If in doubt, it is ours. */
static bool is_of_another_store(const struct search *search, const struct listed_overlay *listed)
{
        struct mount_fields found;
        char path[PATH_MAX];

        /* The roots of metadata images look alike, so their overlays name the store. */
        if (strchr(listed->source, '.'))
                return strcmp(listed->source, search->source) != 0;

        return listed->is_whole &&
               snprintf(path, sizeof(path), "/proc/%d/root%s", search->pid, listed->path) < PATH_MAX &&
               mount_entry_identify(AT_FDCWD, path, &found) >= 0 && found.device == listed->device &&
               found.inode != search->mount->mount.inode;
}

static int is_the_mount(const void *userdata, const struct listed_overlay *listed)
{
        const struct search *search = userdata;

        return mount_table_is_of(listed, search->mount->parent, search->mount->mount.device) &&
               (search->any_path || mount_entry_has_path(search->mount, listed->path)) &&
               !is_of_another_store(search, listed);
}

/* A table has only what is below its process's root, so in the mount's own namespace each process is asked.
 */
static int look_at_process(void *userdata, pid_t pid, uint64_t namespace)
{
        struct search *search = userdata;
        uint64_t *read = &search->read[namespace % ELEMENTSOF(search->read)];
        int r;

        if (*read == namespace)
                return 0;

        search->pid = pid;
        r = mount_table_each_of(pid, is_the_mount, search);
        if (r != 0)
                return r > 0;

        if (namespace == search->mount->mount.mount_namespace)
                search->number_in_use = true;
        else
                *read = namespace;
        return 0;
}

/* Devices are reused as well, so the overlay that has ours may be another, with an entry of its own. */
static bool device_has_other_entry(const lamina_store *store, const struct entry *mount)
{
        struct hold_cursor cursor = { 0 };
        ENTRY(other);

        while (mount_entry_next(store, mount->record.parent, &cursor, &other))
                if (other.record.mount.device == mount->record.mount.device &&
                    other.view.id != mount->view.id)
                        return true;
        return false;
}

enum mount_fate vanished_judge(const lamina_store *store, const struct entry *mount)
{
        struct search search = { .mount = &mount->record, .any_path = !device_has_other_entry(store, mount) };

        mount_table_source(mount->record.parent, store->layers_fd, search.source);
        for (unsigned i = 0; i < LOOKS; i++) {
                int r;

                if (mount_namespace_each_process(look_at_process, &search) != 0)
                        return MOUNT_PRESENT;

                r = search.number_in_use ? 0 : mount_namespace_exists(mount->record.mount.mount_namespace);
                if (r <= 0)
                        return r < 0 ? MOUNT_UNSEEN : MOUNT_VANISHED;
        }
        return MOUNT_PRESENT;
}

void vanished_forget(lamina_store *store, slot_id id)
{
        ENTRY(mount);
        KEEP_ERROR();

        if (entry_load(store, id, &mount) >= 0 && entry_shows(&mount) && (mount.view.flags & SLOT_PINNED) &&
            mount.record.path && mount.record.path[0] && !mount_entry_is_here(store, &mount.record) &&
            vanished_judge(store, &mount) == MOUNT_VANISHED)
                (void) mount_entry_end(store, id, LAMINA_UNMOUNT_LAZY);
}

void vanished_forget_all(lamina_store *store)
{
        struct entry mount;

        for (uint64_t cursor = 0; entry_next(store, RECORD_MOUNT, &cursor, &mount);)
                vanished_forget(store, mount.view.id);
}
