/* SPDX-License-Identifier: Apache-2.0 */
#include "job/extra-mounts.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "job/namespace.h"
#include "layers/lost-writes.h"

static bool cut_suffix(char *text, const char *suffix)
{
        char *colon = strrchr(text, ':');

        if (!colon || !streq(colon, suffix))
                return false;
        *colon = '\0';
        return true;
}

/* Run, and any runtime, mounts something else on these. */
static bool is_covered(const char *place)
{
        static const char *const covered[] = { "dev", "proc", "sys" };
        const char *name = place + strspn(place, "/");
        const size_t length = strcspn(name, "/");

        for (size_t i = 0; i < ELEMENTSOF(covered); i++)
                if (strlen(covered[i]) == length && strncmp(name, covered[i], length) == 0)
                        return true;
        return false;
}

static int compare_place_lengths(const void *a, const void *b)
{
        const struct extra_mount *first = a, *second = b;

        return (int) strlen(first->place) - (int) strlen(second->place);
}

int extra_mounts_parse(const struct cli *cli, struct extra_mounts *ret)
{
        const char *text;

        for (size_t cursor = 0; (text = option_next(cli, "mount", &cursor));) {
                /* A tag has a colon of its own, but none before a slash. */
                const char *colon = strstr(text, ":/");
                struct extra_mount *mount;

                if (!colon || colon == text)
                        return fail_usage(cli, "--mount \"%s\" is not REF:PLACE[:ro], with an absolute PLACE",
                                          text);

                mount = ARRAY_APPEND(ret->items, ret->n);
                *mount = (struct extra_mount){ .ref = format_string("%.*s", (int) (colon - text), text),
                                               .place = format_string("%s", colon + 1),
                                               .attached_fd = -EBADF };
                mount->read_only = cut_suffix(mount->place, ":ro");
                if (strchr(mount->place, ':'))
                        return fail_usage(cli, "--mount \"%s\": only :ro may follow the place", text);
                if (is_covered(mount->place))
                        return fail_usage(
                                cli, "--mount \"%s\": a job's own /dev, /proc and /sys would hide it", text);
        }

        /* So a place comes before those inside it. */
        if (ret->n > 1)
                qsort(ret->items, ret->n, sizeof(*ret->items), compare_place_lengths);
        return 0;
}

void extra_mounts_free(struct extra_mounts *mounts)
{
        for (size_t i = 0; i < mounts->n; i++) {
                free(mounts->items[i].ref);
                free(mounts->items[i].place);
        }
        free(mounts->items);
}

/* In the same mount too, since one layer may have several. */
static bool is_same_directory(int a, int b)
{
        struct statx first, second;

        return statx(a, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &first) == 0 &&
               statx(b, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &second) == 0 &&
               first.stx_mnt_id == second.stx_mnt_id && first.stx_ino == second.stx_ino;
}

static int check_shown(const struct extra_mount *mount, int tree_fd)
{
        _cleanup_close_ int fd = tree_open(tree_fd, mount->place, O_PATH | O_DIRECTORY);

        if (!is_same_directory(fd, mount->attached_fd))
                return fail("cannot show \"%s\" at \"%s\": another --mount hides it", mount->ref,
                            mount->place);
        return 0;
}

static int attach(struct extra_mount *mount, lamina_store *store, int tree_fd,
                  struct lamina_mount_options options)
{
        _cleanup_(lamina_releasep) lamina_layer *layer = NULL;
        struct lamina_info info = { .struct_size = sizeof(info) };
        _cleanup_close_ int place_fd = -EBADF, fd = -EBADF;

        if (lamina_get(store, mount->ref, &layer) < 0 ||
            lamina_stat_id(store, lamina_layer_id(layer), &info) < 0)
                return fail_library();

        /* Other jobs must find a writable layer's mount. Any other needs no mount point on the store's disk.
         */
        options.flags = (options.flags & ~LAMINA_MOUNT_READ_ONLY) |
                        (info.kind == LAMINA_KIND_COMMITTED ? LAMINA_MOUNT_DETACHED : LAMINA_MOUNT_JOIN) |
                        (mount->read_only ? LAMINA_MOUNT_READ_ONLY : 0);
        if (lamina_mount(layer, &options, &mount->mountpoint) < 0)
                return fail_library();
        mount->layer_id = info.id;

        place_fd = tree_make_directory(tree_fd, mount->place);
        if (place_fd == -ENOSPC)
                return fail(
                        "cannot show \"%s\" at \"%s\": the job's layer has no room for that directory (free some space, or choose a directory that it has)",
                        mount->ref, mount->place);
        if (is_same_directory(place_fd, tree_fd))
                return fail("cannot show \"%s\" at \"%s\", which is the root", mount->ref, mount->place);

        fd = place_fd < 0 ? place_fd : mountpoint_copy(mount->mountpoint);
        if (fd < 0 || move_mount(fd, "", place_fd, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
                return fail_errno(fd < 0 ? fd : errno, "cannot show \"%s\" at \"%s\"", mount->ref,
                                  mount->place);

        mount->attached_fd = TAKE_FD(fd);
        return 0;
}

int extra_mounts_attach(struct extra_mounts *mounts, lamina_store *store, const char *tree,
                        const struct lamina_mount_options *options)
{
        _cleanup_close_ int tree_fd = mounts->n > 0 ? open(tree, O_PATH | O_CLOEXEC) : -EBADF;

        for (size_t i = 0; i < mounts->n; i++)
                if (attach(&mounts->items[i], store, tree_fd, *options) != 0)
                        return EXIT_FAILURE;
        for (size_t i = 0; i < mounts->n; i++)
                if (check_shown(&mounts->items[i], tree_fd) != 0)
                        return EXIT_FAILURE;
        return 0;
}

/* The copy goes first: once the store knows of no mount, none may keep a writable layer busy. */
void extra_mounts_detach(struct extra_mounts *mounts)
{
        for (size_t i = mounts->n; i-- > 0;) {
                struct extra_mount *mount = &mounts->items[i];
                _cleanup_free_ char *path = format_string("/proc/self/fd/%d", mount->attached_fd);

                if (mount->attached_fd >= 0)
                        (void) umount2(path, MNT_DETACH);
                closep(&mount->attached_fd);
                if (lamina_unmount(TAKE_PTR(mount->mountpoint), LAMINA_UNMOUNT_LAZY) < 0)
                        warn("%s", lamina_last_error());
        }
}

int extra_mounts_check_writes(const struct extra_mounts *mounts, lamina_store *store)
{
        int status = 0;

        for (size_t i = 0; i < mounts->n; i++)
                if (mounts->items[i].layer_id != 0 && !mounts->items[i].read_only)
                        status |= lost_writes_check(store, mounts->items[i].layer_id);
        return status;
}
