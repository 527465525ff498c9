/* SPDX-License-Identifier: Apache-2.0 */
#include "core/directory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/io.h"
#include "base/text.h"
#include "base/tree.h"
#include "base/walk.h"
#include "core/entry.h"
#include "core/memory-place.h"
#include "shm/crash.h"

/* What a filesystem may still call free when it refuses a write. */
#define FULL_BYTES (UINT64_C(4) << 20)
#define FULL_INODES 64

char *directory_path(const lamina_store *store, slot_id id, const char *member,
                     char buffer[static DIRECTORY_PATH_SIZE])
{
        (void) snprintf(buffer, DIRECTORY_PATH_SIZE, "%s%" PRIx64 "%s%s",
                        entry_marks(store, id) & MARK_VOLATILE ? "v" : "", id, member ? "/" : "",
                        member ?: "");
        return buffer;
}

slot_id directory_parse(const char *name, bool *ret_volatile)
{
        const char *hex = name + (name[0] == 'v' || name[0] == MEMORY_PLACE_PREFIX);
        size_t length = strspn(hex, "0123456789abcdef");
        slot_id id = strtoull(hex, NULL, 16);

        if (length > 16 || hex[length] != '\0' || hex[0] == '0' || slot_id_generation(id) == 0 ||
            slot_id_index(id) == 0)
                return 0;

        *ret_volatile = hex != name;
        return id;
}

int directory_open_member(const lamina_store *store, slot_id id, const char *member)
{
        char path[DIRECTORY_PATH_SIZE];
        int fd = directory_open(store->layers_fd, directory_path(store, id, member, path));

        return fd < 0 ? error_errno(fd, "cannot open %s/" STORE_LAYERS "/%s", store->root, path) : fd;
}

bool directory_has(const lamina_store *store, slot_id id, const char *member, mode_t type)
{
        const char *path = DIRECTORY_PATH(store, id, member);
        struct stat st;

        return fstatat(store->layers_fd, path, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
               (st.st_mode & S_IFMT) == type;
}

int directory_make_member(const lamina_store *store, const char *path, mode_t mode)
{
        if (mkdirat(store->layers_fd, path, mode) < 0 && errno != EEXIST)
                return error_errno(-errno, "cannot create %s/" STORE_LAYERS "/%s", store->root, path);

        CRASH_POINT("directory-made");
        return 0;
}

int directory_make(lamina_store *store, slot_id id)
{
        const char *path = DIRECTORY_PATH(store, id, NULL);
        int r;

        entry_mark(store, id, MARK_DIRECTORY, 0);
        r = directory_make_member(store, path, 0700);
        if (r < 0)
                return r;

        /* So nothing of the directories above the store reaches the trees that are made in here. */
        r = directory_passes_on(store->layers_fd) ? directory_drop_inherited(store->layers_fd, path, 0700)
                                                  : 0;
        return r < 0 ? error_errno(r, "cannot set up %s/" STORE_LAYERS "/%s", store->root, path) : 0;
}

static int detach_mount(struct walker *walker, int dir_fd, const char *name, unsigned type)
{
        char path[sizeof("/proc/self/fd//") + 11 + NAME_MAX];

        (void) walker;
        (void) snprintf(path, sizeof(path), "/proc/self/fd/%d/%s", dir_fd, name);
        if (type == DT_DIR && text_after(name, LAYER_MOUNT))
                while (umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
                        continue;
        return WALK_SKIP;
}

int directory_detach_mounts(int dir_fd, const char *name)
{
        return walk(dir_fd, name, &(struct walker){ .visit = detach_mount });
}

/* A file that other layers share stays, under their names. */
int directory_remove_data(const lamina_store *store, const char *name, uint64_t budget)
{
        char path[sizeof(STORE_DONORS "/" DONORS_BID) + NAME_MAX];

        /* Those of a volatile layer go by its id too, since stubs do. */
        name += name[0] == 'v';

        (void) snprintf(path, sizeof(path), STORE_DONORS "/%s" DONORS_BID, name);
        (void) unlinkat(store->root_fd, path, 0);
        (void) snprintf(path, sizeof(path), STORE_DONORS "/%s", name);
        (void) unlinkat(store->root_fd, path, 0);

        (void) snprintf(path, sizeof(path), STORE_DATA "/%s", name);
        return tree_remove(store->root_fd, path, budget);
}

/* The data files go first, so that the directory in layers/ is there for as long as anything else is. */
int directory_remove_named(const lamina_store *store, const char *name, uint64_t budget)
{
        int r = directory_remove_data(store, name, budget) ?: tree_remove(store->layers_fd, name, budget);

        /* A mount whose record was lost. */
        if (r == -EXDEV && name[0] == MEMORY_PLACE_PREFIX &&
            umount2(MOUNT_PATH(store, name), MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
                r = tree_remove(store->layers_fd, name, budget);
        if (r == -EBUSY && directory_detach_mounts(store->layers_fd, name) >= 0)
                r = tree_remove(store->layers_fd, name, budget);

        if (r == -EBUSY || r == -EXDEV)
                return error_set(-EBUSY, "cannot delete %s/" STORE_LAYERS "/%s: something is mounted in it",
                                 store->root, name);
        if (r < 0 && r != -EAGAIN)
                return error_errno(r, "cannot delete %s/" STORE_LAYERS "/%s", store->root, name);
        return r;
}

/*
 * Deletes what an active layer's directory usually holds, without the listings that a walk would take.
 * Returns 0 if more is left, and 1 if not.
 */
static int remove_usual(const lamina_store *store, const char *name, unsigned marks, uint64_t budget)
{
        static const char *const work[] = { "work/work/incompat/volatile", "work/work/incompat", "work/work",
                                            LAYER_WORK };
        _cleanup_close_ int fd = directory_open(store->layers_fd, name);
        bool has_marker;

        if (fd < 0)
                return 0;

        has_marker = (marks & MARK_VOLATILE) && unlinkat(fd, "work/work/incompat/volatile/dirty", 0) == 0;
        for (size_t i = has_marker ? 0 : 2; i < ELEMENTSOF(work); i++)
                (void) unlinkat(fd, work[i], AT_REMOVEDIR);

        if (tree_remove(fd, LAYER_TREE, budget) == -EAGAIN)
                return -EAGAIN;

        /* With `fd` still open, the inode is freed after the kernel has let go of the lock on layers/. */
        return unlinkat(store->layers_fd, name, AT_REMOVEDIR) == 0;
}

int directory_remove(lamina_store *store, slot_id id, uint64_t budget)
{
        const char *name = DIRECTORY_PATH(store, id, NULL);
        unsigned marks = entry_marks(store, id);
        int r = marks & MARK_PREPARED ? remove_usual(store, name, marks, budget) : 0;

        if (marks & MARK_MEMORY)
                r = memory_place_remove(store, id);
        return r == 0 ? directory_remove_named(store, name, budget) : MIN(r, 0);
}

bool directory_disk_is_full(const lamina_store *store)
{
        struct statvfs fs;

        return fstatvfs(store->layers_fd, &fs) == 0 && ((uint64_t) fs.f_bavail * fs.f_frsize < FULL_BYTES ||
                                                        (fs.f_files != 0 && fs.f_favail < FULL_INODES));
}
