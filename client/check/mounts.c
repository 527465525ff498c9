/* SPDX-License-Identifier: Apache-2.0 */
/* The recorded mounts against the kernel's, both ways. */
#include "overlay/mounts.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/text.h"
#include "check/check.h"
#include "overlay/kernel.h"
#include "store/directory.h"
#include "store/host.h"

/* The kernel writes white space and backslashes in a path as three octal digits. */
static void unescape(char *path)
{
        char *to = path;

        for (const char *from = path; *from; from++)
                if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
                        *to++ = (char) ((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
                        from += 3;
                } else
                        *to++ = *from;
        *to = '\0';
}

/* Visits the overlay mounts of our namespace until `visit` returns other than 0. */
static int each_overlay(int (*visit)(const void *userdata, dev_t device, const char *path),
                        const void *userdata)
{
        FILE *file = fopen("/proc/thread-self/mountinfo", "re");
        _cleanup_free_ char *line = NULL;
        size_t capacity = 0;
        int r = 0;

        if (!file)
                return error_errno(-errno, "cannot read the kernel's table of mounts");

        while (r == 0 && getline(&line, &capacity, file) > 0) {
                char *rest = line, *fields[5], *minor;
                unsigned long major;

                for (size_t i = 0; i < ELEMENTSOF(fields); i++)
                        fields[i] = strsep(&rest, " ");
                if (!rest || !strstr(rest, " - overlay "))
                        continue;

                major = strtoul(fields[2], &minor, 10);
                unescape(fields[4]);
                r = visit(userdata, makedev(major, strtoul(minor + 1, NULL, 10)), fields[4]);
        }

        (void) fclose(file);
        return r;
}

/* Only its end is compared where it is in the store, which its maker may have reached by another path. */
static int is_recorded_as(const void *userdata, dev_t device, const char *path)
{
        const struct record *mount = userdata;
        size_t length = strlen(path), wanted = strlen(mount->path);

        return device == mount->mount.device && length >= wanted &&
               strcmp(path + (mount->mount.in_store ? length - wanted : 0), mount->path) == 0;
}

static bool namespace_has_process(uint64_t inode)
{
        _cleanup_(closedirp) DIR *proc = opendir("/proc");
        char path[NAME_MAX + sizeof("/ns/mnt")];
        struct stat st;

        for (const struct dirent *entry; proc && (entry = readdir(proc));) {
                (void) snprintf(path, sizeof(path), "%s/ns/mnt", entry->d_name);
                if (fstatat(dirfd(proc), path, &st, 0) == 0 && st.st_ino == inode)
                        return true;
        }
        return !proc;
}

static int forget(lamina_store *store, const struct entry *mount)
{
        return mounts_detach(store, mount, LAMINA_UNMOUNT_LAZY) ?: mounts_settle(store, mount->view.id);
}

static int examine_recorded(struct check *check, const struct entry *mount, void *our_namespace)
{
        const struct record *record = &mount->record;
        int r;

        if (!entry_shows(mount) || !record->path || !record->path[0] || mounts_is_here(check->store, record))
                return 0;

        /* We cannot look into another namespace, but a lasting mount has ended with one that is gone. */
        if (record->mount.mount_namespace != *(const uint64_t *) our_namespace) {
                if ((mount->view.flags & SLOT_PINNED) &&
                    !namespace_has_process(record->mount.mount_namespace))
                        check_found(check, "mount", MEND(check, forget(check->store, mount)),
                                    "it was mounted in a namespace that no process is in any more");
                return 0;
        }

        /* Another mount may only be covering it. */
        r = each_overlay(is_recorded_as, record);
        if (r == 0)
                check_found(check, "mount", MEND(check, forget(check->store, mount)),
                            "it is recorded as a mount, but the kernel has none there");
        return r < 0 ? r : 0;
}

static int detach(const lamina_store *store, const char *place)
{
        char buffer[256];

        if (umount2(overlay_path(store, place, buffer), MNT_DETACH | UMOUNT_NOFOLLOW) < 0)
                return error_errno(-errno, "cannot unmount it");
        return 0;
}

static int examine_place(struct check *check, const struct entry *layer, void *place)
{
        struct hold_cursor cursor = { 0 };
        lamina_store *store = check->store;
        struct statx st;
        ENTRY(mount);

        while (mounts_next(store, layer->view.id, &cursor, &mount))
                if (strcmp(mount.record.path, place) == 0)
                        return 0;

        if (statx(store->layers_fd, place, AT_SYMLINK_NOFOLLOW, 0, &st) == 0 &&
            (st.stx_attributes & STATX_ATTR_MOUNT_ROOT))
                check_found(check, "mount", MEND(check, detach(store, place)),
                            "the kernel has a mount at " STORE_LAYERS "/%s that is not recorded",
                            (const char *) place);
        return 0;
}

static int examine_mounted(const void *userdata, dev_t device, const char *path)
{
        struct check *check = (struct check *) userdata;
        const char *in_root = text_after(path, check->store->root);
        const char *place = in_root ? text_after(in_root, "/" STORE_LAYERS "/") : NULL;
        char directory[DIRECTORY_PATH_SIZE], *member;
        bool is_volatile;

        (void) device;
        if (!place || strlen(place) >= sizeof(directory))
                return 0;

        text_copy(directory, sizeof(directory), place);
        member = strchr(directory, '/');
        if (!member || !text_after(member + 1, LAYER_MOUNT) || strchr(member + 1, '/'))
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

        return r < 0 ? r : each_overlay(examine_mounted, check);
}
