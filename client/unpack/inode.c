/* SPDX-License-Identifier: Apache-2.0 */
#include "unpack/inode.h"

#include <endian.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/error.h"
#include "base/io.h"
#include "base/text.h"

const char *fd_path(int fd, const char *name, char buffer[static FD_PATH_SIZE])
{
        (void) snprintf(buffer, FD_PATH_SIZE, "/proc/thread-self/fd/%d%s%s", fd, name ? "/" : "", name ?: "");
        return buffer;
}

int inode_open(int dir_fd, const char *path)
{
        return open_resolved(dir_fd, path, O_PATH | O_NOFOLLOW, 0,
                             RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
}

int inode_reopen(int fd)
{
        char path[FD_PATH_SIZE];
        int reopened;

        /* Without O_NONBLOCK, a container that holds a lease on its file could keep us waiting. */
        reopened = open(fd_path(fd, NULL, path), O_RDONLY | O_CLOEXEC | O_NOATIME | O_NONBLOCK);
        return reopened >= 0 ? reopened : error_errno(-errno, "cannot open it");
}

int inode_list(int fd, int (*visit)(void *userdata, const char *name), void *userdata)
{
        _cleanup_close_ int reopened = inode_reopen(fd);
        _cleanup_(closedirp) DIR *dir = NULL;

        if (reopened < 0)
                return reopened;
        dir = fdopendir(reopened);
        if (!dir)
                return error_errno(-errno, "cannot list it");
        (void) TAKE_FD(reopened);

        for (;;) {
                const struct dirent *entry;
                int r;

                errno = 0;
                entry = readdir(dir);
                if (!entry)
                        return errno == 0 ? 0 : error_errno(-errno, "cannot list it");
                if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
                        continue;

                r = visit(userdata, entry->d_name);
                if (r < 0)
                        return r;
        }
}

int inode_next_extent(int fd, uint64_t size, struct tar_extent *extent)
{
        const uint64_t from = extent->offset + extent->size;
        off_t start, end;

        if (from >= size)
                return 0;

        start = lseek(fd, (off_t) from, SEEK_DATA);
        end = start < 0 ? start : lseek(fd, start, SEEK_HOLE);
        if (end < 0)
                return errno == ENXIO ? 0 : error_errno(-errno, "cannot find its holes");
        if ((uint64_t) start >= size)
                return 0;

        /* A hole punched between the two calls must not stall the search. */
        *extent = (struct tar_extent){ start, MAX(MIN((uint64_t) end, size) - start, 1) };
        return 1;
}

bool is_whiteout(const struct stat *st)
{
        return S_ISCHR(st->st_mode) && st->st_rdev == 0;
}

bool is_overlay_xattr(const char *name, bool user_xattr)
{
        return text_after(name, "trusted.overlay.") || (user_xattr && text_after(name, "user.overlay."));
}

bool is_host_xattr(const char *name)
{
        return strcmp(name, "security.selinux") == 0;
}

const char *opaque_xattr(bool user_xattr)
{
        return user_xattr ? "user.overlay.opaque" : "trusted.overlay.opaque";
}

int inode_is_opaque(int fd, bool user_xattr)
{
        char path[FD_PATH_SIZE], value;
        ssize_t n;

        n = getxattr(fd_path(fd, NULL, path), opaque_xattr(user_xattr), &value, 1);
        if (n < 0 && errno != ENODATA && errno != EOPNOTSUPP && errno != ERANGE)
                return error_errno(-errno, "cannot read its opaque marker");
        return n == 1 && value == 'y';
}

static int compare_xattrs(const void *a, const void *b)
{
        return strcmp(((const struct tar_xattr *) a)->name, ((const struct tar_xattr *) b)->name);
}

/* Appends the list of names for NULL, else one value. Most fit in the small first try. */
static ssize_t fetch_xattr(const char *path, const char *name, struct buffer *buffer)
{
        const size_t start = buffer->size;

        for (size_t room = 256;; room = XATTR_SIZE_MAX) {
                char *space = buffer_extend(buffer, room);
                ssize_t n;

                if (!space)
                        return -ENOMEM;

                n = name ? getxattr(path, name, space, room) : listxattr(path, space, room);
                buffer->size = start + MAX(n, 0);
                if (n >= 0 || errno != ERANGE || room == XATTR_SIZE_MAX)
                        return n >= 0 ? n : -errno;
        }
}

static int read_xattrs(const char *path, bool user_xattr, struct inode *inode)
{
        struct tar_xattr *xattrs;
        ssize_t n;

        n = fetch_xattr(path, NULL, &inode->names);
        if (n <= 0)
                return n == -EOPNOTSUPP ? 0 : (int) n;

        for (size_t at = 0; at < inode->names.size; at += strlen(inode->names.data + at) + 1) {
                const char *name = inode->names.data + at;

                if (strcmp(name, "trusted.overlay.redirect") == 0 ||
                    strcmp(name, "trusted.overlay.metacopy") == 0)
                        inode->indirect = true;
                if (text_after(name, user_xattr ? "user.overlay.overlay." : "trusted.overlay.overlay."))
                        inode->nested = true;
                if (is_overlay_xattr(name, user_xattr) || is_host_xattr(name))
                        continue;

                n = fetch_xattr(path, name, &inode->values);
                if (n == -ENODATA)
                        continue;
                if (n < 0)
                        return (int) n;
                if (inode->names.size + inode->values.size > TAR_HEADER_MAX / 2)
                        return -E2BIG;
                if (!buffer_append(&inode->xattrs, &(struct tar_xattr){ name, NULL, n }, sizeof(*xattrs)))
                        return -ENOMEM;
        }

        /* Only now have the values stopped moving. */
        inode->entry.xattrs = xattrs = (void *) inode->xattrs.data;
        inode->entry.n_xattrs = inode->xattrs.size / sizeof(*xattrs);
        for (size_t i = 0, at = 0; i < inode->entry.n_xattrs; at += xattrs[i++].size)
                xattrs[i].value = inode->values.data + at;
        if (inode->entry.n_xattrs > 1)
                qsort(xattrs, inode->entry.n_xattrs, sizeof(*xattrs), compare_xattrs);
        return 0;
}

void inode_reset(struct inode *inode)
{
        const struct stat *st = &inode->st;

        inode->entry = (struct tar_entry){
                .mode = st->st_mode,
                .uid = st->st_uid,
                .gid = st->st_gid,
                .device = st->st_rdev,
                .size = S_ISREG(st->st_mode) ? st->st_size : 0,
                .mtime = st->st_mtim,
                .atime = st->st_mtim,
        };
        inode->names.size = inode->values.size = inode->xattrs.size = 0;
        inode->indirect = inode->nested = false;
        inode->redirect[0] = '\0';
}

int inode_read_link(int dir_fd, const char *name, char buffer[static PATH_MAX])
{
        const ssize_t n = readlinkat(dir_fd, name, buffer, PATH_MAX - 1);

        if (n < 0)
                return error_errno(-errno, "cannot read a symlink's target");
        buffer[n] = '\0';
        return 0;
}

int inode_read(int fd, bool user_xattr, struct inode *inode)
{
        char path[FD_PATH_SIZE];
        int r;

        if (fstat(fd, &inode->st) < 0)
                return error_errno(-errno, "cannot examine it");
        inode_reset(inode);

        if (S_ISLNK(inode->st.st_mode)) {
                r = inode_read_link(fd, "", inode->link);
                if (r < 0)
                        return r;
                inode->entry.link = inode->link;
        }

        r = read_xattrs(fd_path(fd, NULL, path), user_xattr, inode);
        return r < 0 ? error_errno(r, "cannot read its extended attributes") : 0;
}

void inode_free(struct inode *inode)
{
        buffer_free(&inode->names);
        buffer_free(&inode->values);
        buffer_free(&inode->xattrs);
}

uint32_t fingerprint_status(const struct tar_entry *entry, bool with_owner)
{
        const uint64_t fields[] = {
                htole64(S_ISLNK(entry->mode) ? S_IFLNK : entry->mode),
                htole64(with_owner ? entry->uid : 0),
                htole64(with_owner ? entry->gid : 0),
                htole64(major(entry->device)),
                htole64(minor(entry->device)),
                htole64(entry->size),
        };

        return XXH64(fields, sizeof(fields), entry->link ? XXH64(entry->link, strlen(entry->link), 0) : 0);
}

uint32_t fingerprint_xattr(const struct tar_xattr *xattr)
{
        const uint64_t name = XXH64(xattr->name, strlen(xattr->name), 0);

        /* The kernel rewrites capabilities and ACLs, and security modules add attributes of their own. */
        if (strcmp(xattr->name, "security.capability") == 0)
                return name;
        if ((text_after(xattr->name, "user.") || text_after(xattr->name, "trusted.")) &&
            !is_overlay_xattr(xattr->name, true))
                return XXH64(xattr->value, xattr->size, name);
        return 0;
}

uint32_t fingerprint_directory(uint64_t n_children, bool opaque)
{
        return 2 * n_children + opaque;
}
