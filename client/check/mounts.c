/* SPDX-License-Identifier: Apache-2.0 */
/* The recorded mounts against the kernel's, both ways. */
#include "core/mount-entry.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/text.h"
#include "check/check.h"
#include "core/directory.h"
#include "core/vanished.h"
#include "kernel/host.h"
#include "kernel/mount-table.h"
#include "kernel/overlay.h"

static int is_recorded_as(const void *userdata, const struct listed_overlay *listed)
{
        const struct record *mount = userdata;

        return listed->device == mount->mount.device && mount_entry_has_path(mount, listed->path);
}

static int forget(lamina_store *store, const struct entry *mount)
{
        return mount_entry_detach(store, mount, LAMINA_UNMOUNT_LAZY)
                       ?: mount_entry_settle(store, mount->view.id);
}

static int examine_recorded(struct check *check, const struct entry *mount, void *our_namespace)
{
        const struct record *record = &mount->record;
        int r;

        if (!entry_shows(mount) || !record->path || !record->path[0] ||
            mount_entry_is_here(check->store, record))
                return 0;

        /* Any other ends with its owner. */
        if (record->mount.mount_namespace != *(const uint64_t *) our_namespace) {
                if ((mount->view.flags & SLOT_PINNED) && vanished_judge(check->store, mount) != MOUNT_PRESENT)
                        check_found(
                                check, "mount", MEND(check, forget(check->store, mount)),
                                "it was mounted in another namespace, and no process has the mount any more");
                return 0;
        }

        /* Another mount may only be covering it. */
        r = mount_table_each(is_recorded_as, record);
        if (r == 0)
                check_found(check, "mount", MEND(check, forget(check->store, mount)),
                            "it is recorded as a mount, but the kernel has none there");
        return r < 0 ? r : 0;
}

static int detach(const lamina_store *store, const char *place)
{
        char buffer[256];

        if (umount2(overlay_path(directory_home(store), place, buffer), MNT_DETACH | UMOUNT_NOFOLLOW) < 0)
                return error_errno(-errno, "cannot unmount it");
        return 0;
}

static int examine_place(struct check *check, const struct entry *layer, void *place)
{
        struct hold_cursor cursor = { 0 };
        lamina_store *store = check->store;
        struct statx st;
        ENTRY(mount);

        while (mount_entry_next(store, layer->view.id, &cursor, &mount))
                if (strcmp(mount.record.path, place) == 0)
                        return 0;

        if (statx(store->layers_fd, place, AT_SYMLINK_NOFOLLOW, 0, &st) == 0 &&
            (st.stx_attributes & STATX_ATTR_MOUNT_ROOT))
                check_found(check, "mount", MEND(check, detach(store, place)),
                            "the kernel has a mount at " STORE_LAYERS "/%s that is not recorded",
                            (const char *) place);
        return 0;
}

static int examine_mounted(const void *userdata, const struct listed_overlay *listed)
{
        struct check *check = (struct check *) userdata;
        const char *in_root = text_after(listed->path, check->store->root);
        const char *place = in_root ? text_after(in_root, "/" STORE_LAYERS "/") : NULL;
        char directory[DIRECTORY_PATH_SIZE], *member;
        const char *name;
        bool is_volatile;

        if (!place || strlen(place) >= sizeof(directory))
                return 0;

        text_copy(directory, sizeof(directory), place);
        member = strchr(directory, '/');
        if (!member)
                return 0;

        name = text_after(member + 1, LAYER_MEMORY "/") ?: member + 1;
        if (!text_after(name, LAYER_MOUNT) || strchr(name, '/'))
                return 0;

        *member = '\0';
        return check_entry(check, directory_parse(directory, &is_volatile), examine_place, (char *) place);
}

int check_mounts(struct check *check)
{
        uint64_t our_namespace;
        struct entry mount;
        int r;

        r = host_namespace("mnt", &our_namespace);
        for (uint64_t cursor = 0; r >= 0 && entry_next(check->store, RECORD_MOUNT, &cursor, &mount);)
                r = check_entry(check, mount.view.id, examine_recorded, &our_namespace);

        return r < 0 ? r : mount_table_each(examine_mounted, check);
}
