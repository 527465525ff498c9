/* SPDX-License-Identifier: Apache-2.0 */
#include "content/cover.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include "base/text.h"

int cover_read_root(const lamina_store *store, const char *lower, struct inode *below)
{
        _cleanup_close_ int fd = -EBADF;

        if (!lower)
                return 0;

        fd = openat(store->layers_fd, lower, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
                return error_errno(-errno, "cannot find its parent's files in %s/" STORE_LAYERS "/%s",
                                   store->root, lower);
        return inode_read(fd, store->rootless, below);
}

int cover_apply(const struct inode *below, int fd)
{
        const struct tar_entry plain = {
                .mode = S_IFDIR | 0755, .uid = geteuid(), .gid = getegid(), .mtime.tv_nsec = UTIME_OMIT
        };
        const struct tar_entry *wanted = below->entry.mode != 0 ? &below->entry : &plain;
        struct stat st;

        if (fstat(fd, &st) < 0 ||
            ((st.st_uid != wanted->uid || st.st_gid != wanted->gid) &&
             fchown(fd, wanted->uid, wanted->gid) < 0) ||
            (st.st_mode != wanted->mode && fchmod(fd, wanted->mode & 07777) < 0))
                return error_errno(-errno, "cannot give it the image's mode and owner");

        for (size_t i = 0; i < wanted->n_xattrs; i++) {
                const struct tar_xattr *xattr = &wanted->xattrs[i];

                /* A security module puts its own on every file, and may not let us. */
                if (fsetxattr(fd, xattr->name, xattr->value, xattr->size, 0) < 0 &&
                    !(text_after(xattr->name, "security.") && (errno == EPERM || errno == EACCES)))
                        return error_errno(-errno, "cannot give it the image's attribute \"%s\"",
                                           xattr->name);
        }

        if (futimens(fd, (struct timespec[]){ wanted->mtime, wanted->mtime }) < 0)
                return error_errno(-errno, "cannot give it the image's time");
        return 0;
}
