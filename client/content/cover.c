/* SPDX-License-Identifier: Apache-2.0 */
#include "content/cover.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include "base/text.h"
#include "unpack/lowers.h"

int cover_read_root(const lamina_store *store, const char *lower, struct inode *below)
{
        const struct lower_trees trees = { store->layers_fd, &lower, lower != NULL };
        _cleanup_(lowers_freep) struct lowers *lowers = NULL;
        const int r = lowers_new(&trees, store->rootless, &lowers) ?: lowers_describe(lowers, ".", below);

        return r < 0 ? error_prefix(r, "cannot find its parent's files in %s/" STORE_LAYERS, store->root) : 0;
}

int cover_apply(const struct inode *below, int fd)
{
        const struct tar_entry *wanted = below->entry.mode != 0
                                                 ? &below->entry
                                                 : &(struct tar_entry){ .mode = S_IFDIR | 0755,
                                                                        .uid = geteuid(),
                                                                        .gid = getegid(),
                                                                        .mtime.tv_nsec = UTIME_OMIT };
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
