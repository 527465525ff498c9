/* SPDX-License-Identifier: Apache-2.0 */
#include "kernel/overlay.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#include "base/error.h"
#include "kernel/overlay-legacy.h"
#include "records/format.h"

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._+-"
#define ROOT_LENGTH_MAX (255 - sizeof("/" STORE_LAYERS "/") - OVERLAY_MEMBER_SIZE)

char *overlay_path(struct overlay_home home, const char *path, char buffer[static 256])
{
        size_t length = strspn(home.root, PLAIN_CHARACTERS);

        if (home.root[length] == '\0' && length <= ROOT_LENGTH_MAX)
                (void) snprintf(buffer, 256, "%s/" STORE_LAYERS "/%s", home.root, path);
        else
                (void) snprintf(buffer, 256, "/proc/self/fd/%d/%s", home.layers_fd, path);
        return buffer;
}

const char *overlay_tree_path(const struct overlay *overlay, const char *path, char buffer[static 256])
{
        if (path[0] == '/')
                return path;
        if (!overlay->layers)
                return overlay_path(overlay->home, path, buffer);

        (void) snprintf(buffer, 256, "%s/%s", overlay->layers, path);
        return buffer;
}

static int set(int fs_fd, const char *key, const char *value)
{
        return fsconfig(fs_fd, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, key, value, 0) < 0 ? -errno
                                                                                                   : 0;
}

static int open_context(void)
{
        int fd = fsopen("overlay", FSOPEN_CLOEXEC);

        if (fd >= 0)
                return fd;
        if (errno == EPERM)
                return error_set(-EPERM, "no permission to mount (it takes root, or a user namespace as "
                                         "`laminactl unshare` gives)");
        return errno == ENODEV ? error_set(-ENODEV, "this kernel has no overlayfs")
                               : error_errno(-errno, "cannot set up overlayfs");
}

/* The kernel leaves its reason in the context, as "e " and a line. */
static int explain(int fs_fd, int code)
{
        char line[512], reason[512] = "";
        ssize_t n;

        while ((n = read(fs_fd, line, sizeof(line) - 1)) > 2)
                if (line[0] == 'e') {
                        line[n] = '\0';
                        (void) snprintf(reason, sizeof(reason), " (%.*s)", (int) strcspn(line + 2, "\n"),
                                        line + 2);
                }

        return error_errno(code, "overlayfs refuses it%s",
                           reason[0] ? reason : " (the kernel's log may say why)");
}

/* `lowerdir+` came with Linux 6.8. Before 6.5 any option is taken, and only fails later, so ask with a bad
 * one. */
bool overlay_has_new_options(void)
{
        static atomic_int known;
        const char *forced = secure_getenv("LAMINA_LEGACY_MOUNT");

        if (forced && *forced == '1')
                return false;

        if (known == 0) {
                _cleanup_close_ int fd = fsopen("overlay", FSOPEN_CLOEXEC);

                /* Without a context nothing will work, and the new way gives the better message. */
                if (fd < 0)
                        return true;
                known = set(fd, "lamina-unknown-option", NULL) < 0 && set(fd, "lowerdir+", "/") != -EINVAL
                                ? 1
                                : -1;
        }
        return known > 0;
}

/* That came with Linux 6.15, which is also the first to clone them. */
bool overlay_takes_detached(int mount_fd)
{
        _cleanup_close_ int copy = -EBADF;

        if (overlay_has_new_options())
                copy = open_tree(mount_fd, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
        return copy >= 0;
}

int overlay_clone_store(struct overlay_home home)
{
        _cleanup_close_ int fd =
                open_tree(AT_FDCWD, OVERLAY_PATH(home, ".."), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
        struct mount_attr private = { .propagation = MS_PRIVATE };

        /* As a peer of the store's mount it would get copies of all that is mounted there meanwhile. */
        if (fd < 0 || mount_setattr(fd, "", AT_EMPTY_PATH, &private, sizeof(private)) < 0)
                return -errno;
        return TAKE_FD(fd);
}

/* Whatever the kernel's defaults, an upper directory must stay a plain diff. */
static int configure(int fd, const struct overlay *overlay)
{
        const struct overlay below = { .home = overlay->home,
                                       .layers = overlay->layers ?: overlay->lower_layers };
        int r = set(fd, "source", overlay->source);

        r = r ?: set(fd, "index", "off") ?: set(fd, "metacopy", "off");
        r = r ?: set(fd, "redirect_dir", overlay->home.user_xattr ? "nofollow" : "off");
        if (overlay->home.user_xattr)
                r = r ?: set(fd, "userxattr", NULL);
        if (overlay->selinux_label)
                r = r ?: set(fd, "context", overlay->selinux_label);

        for (size_t i = 0; i < overlay->n_lowers; i++)
                r = r ?: set(fd, "lowerdir+", OVERLAY_TREE_PATH(&below, overlay->lowers[i]));

        /* The lowest tree is then on a filesystem of its own. Without xino, its files would show another
         * device. */
        if (overlay->data) {
                const struct overlay unmapped = { .home = overlay->home, .layers = overlay->lower_layers };

                r = r ?: set(fd, "datadir+", OVERLAY_TREE_PATH(&unmapped, overlay->data)) ?: set(fd, "xino", "on");
                for (const char *const *path = overlay->more_data; path && *path; path++)
                        r = r ?: set(fd, "datadir+", OVERLAY_TREE_PATH(&unmapped, *path));
        }

        if (overlay->upper) {
                r = r ?: set(fd, "upperdir", OVERLAY_TREE_PATH(overlay, overlay->upper));
                r = r ?: set(fd, "workdir", OVERLAY_TREE_PATH(overlay, overlay->work));
                r = r ?: set(fd, "uuid", "null");
        }
        if (overlay->is_volatile)
                r = r ?: set(fd, "volatile", NULL);
        return r;
}

static int create(const struct overlay *overlay)
{
        _cleanup_close_ int fs_fd = open_context();
        int r;

        if (fs_fd < 0)
                return fs_fd;

        r = configure(fs_fd, overlay);
        if (r >= 0 && fsconfig(fs_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
                r = -errno;
        if (r < 0)
                return explain(fs_fd, r);

        r = fsmount(fs_fd, FSMOUNT_CLOEXEC, 0);
        return r < 0 ? explain(fs_fd, -errno) : r;
}

int overlay_create(const struct overlay *overlay)
{
        _cleanup_close_ int fd = overlay_has_new_options() ? create(overlay) : overlay_legacy_create(overlay);
        struct statvfs st;

        if (fd == -EINVAL && overlay->selinux_label && access("/sys/fs/selinux", F_OK) < 0)
                return error_set(-EOPNOTSUPP, "it cannot have a label, as this kernel does not run SELinux");

        /* When it cannot make its work directory, overlayfs says so only in the log, and mounts read-only. */
        if (fd >= 0 && overlay->upper && fstatvfs(fd, &st) == 0 && (st.f_flag & ST_RDONLY))
                return st.f_bavail < 16 || (st.f_files > 0 && st.f_favail < 16)
                               ? error_set(-ENOSPC,
                                           "no space left on its filesystem for overlayfs's work directory")
                               : error_set(
                                         -EROFS,
                                         "overlayfs cannot write to its filesystem (the kernel's log says why; for a layer with a size limit, try `laminactl check --deep --repair`)");
        return TAKE_FD(fd);
}

/*
 * With index=on, overlayfs refuses an upper directory that is in use, with EBUSY. The work directory is on
 * another mount, which it objects to only afterwards, with EINVAL, so nothing is mounted either way.
 */
int overlay_is_live(const struct overlay *overlay)
{
        _cleanup_close_ int fs_fd = open_context(), elsewhere = -EBADF;
        const char *empty = OVERLAY_PATH(overlay->home, EMPTY_TREE_PATH);
        char work[32];
        int r;

        if (fs_fd < 0)
                return fs_fd;

        elsewhere = open_tree(AT_FDCWD, OVERLAY_PATH(overlay->home, "../" STORE_OVERFLOW),
                              OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
        if (elsewhere < 0)
                return error_errno(-errno, "cannot tell whether it is mounted elsewhere");
        (void) snprintf(work, sizeof(work), "/proc/self/fd/%d", elsewhere);

        r = set(fs_fd, "index", "on") ?: set(fs_fd, "lowerdir", empty);
        r = r ?: set(fs_fd, "upperdir", OVERLAY_TREE_PATH(overlay, overlay->upper)) ?: set(fs_fd, "workdir", work);
        if (overlay->home.user_xattr)
                r = r ?: set(fs_fd, "userxattr", NULL);
        if (r < 0)
                return explain(fs_fd, r);

        if (fsconfig(fs_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0 || errno == EINVAL)
                return 0;
        return errno == EBUSY ? 1 : explain(fs_fd, -errno);
}
