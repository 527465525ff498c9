/* SPDX-License-Identifier: Apache-2.0 */
/* Owners, modes, extended attributes and times, and the warnings for what cannot be kept. */
#include <fcntl.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "unpack/builder.h"
#include "unpack/inode.h"

/* A file or a directory by its descriptor; anything else by its name in a directory, never followed. */
struct target {
        int fd;
        const char *name; /* NULL where `fd` is the target */
};

void builder_warn(const struct builder *builder)
{
        const struct unpack_options *options = &builder->options;

        omissions_warn(&builder->xattrs, "left out extended attributes that cannot be applied",
                       options->warning, options->userdata);
        omissions_warn(&builder->devices, "left out devices, which only the host's root can make",
                       options->warning, options->userdata);
}

static int change_owner(struct target target, uid_t uid, gid_t gid)
{
        return fchownat(target.fd, target.name ?: "", uid, gid, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) < 0
                       ? -errno
                       : 0;
}

/* Leaves in `entry` what the file got. */
static int set_owner(const struct builder *builder, struct target target, struct tar_entry *entry)
{
        int r;

        if (entry->uid == builder->uid && entry->gid == builder->gid)
                return 0;

        r = change_owner(target, entry->uid, entry->gid);
        if (r != -EINVAL)
                return r < 0 ? error_errno(r, "cannot give it the owner %u:%u", entry->uid, entry->gid) : 0;
        if (!builder->options.squash_owners)
                return error_set(
                        r,
                        "its owner %u:%u is not mapped in this user namespace (add subordinate ids, or use --squash-owners)",
                        entry->uid, entry->gid);

        /*
         * Keep the half that is mapped. A program that was to run as someone else must not now run as
         * root.
         */
        r = change_owner(target, entry->uid, -1);
        if (r == -EINVAL) {
                entry->uid = builder->uid;
                entry->mode &= ~S_ISUID;
        }
        if (r == 0 || r == -EINVAL)
                r = change_owner(target, -1, entry->gid);
        if (r == -EINVAL) {
                entry->gid = builder->gid;
                entry->mode &= S_ISDIR(entry->mode) ? ~0 : ~S_ISGID;
                return 0;
        }
        return r < 0 ? error_errno(r, "cannot change its owner") : 0;
}

/* Whether a failure is about this attribute, and not about the disk. */
static bool is_unstorable(int fd, int error)
{
        struct statvfs fs;

        /* ext4 also says ENOSPC when a file's attributes outgrow their one block. */
        if (error == ENOSPC)
                return fstatvfs(fd, &fs) == 0 && fs.f_bavail * fs.f_frsize > (1 << 20);
        return error == EOPNOTSUPP || error == EPERM || error == EACCES || error == EINVAL ||
               error == ERANGE || error == E2BIG;
}

static bool is_overridden(const struct tar_entry *entry, size_t index)
{
        for (size_t i = index + 1; i < entry->n_xattrs; i++)
                if (strcmp(entry->xattrs[i].name, entry->xattrs[index].name) == 0)
                        return true;
        return false;
}

static int set_xattrs(struct builder *builder, struct node *node, struct target target,
                      const struct tar_entry *entry)
{
        char path[PATH_MAX];

        for (size_t i = 0; i < entry->n_xattrs; i++) {
                const struct tar_xattr *xattr = &entry->xattrs[i];
                const char *reason = "overlayfs reserves it";

                if (is_overridden(entry, i) || is_host_xattr(xattr->name))
                        continue;

                if (!is_overlay_xattr(xattr->name, builder->options.user_xattr)) {
                        int r = target.name ? lsetxattr(fd_path(target.fd, target.name, path), xattr->name,
                                                        xattr->value, xattr->size, 0)
                                            : fsetxattr(target.fd, xattr->name, xattr->value, xattr->size, 0);

                        if (r == 0) {
                                node->fingerprint += fingerprint_xattr(xattr);
                                continue;
                        }

                        r = errno;
                        if (!is_unstorable(target.fd, r))
                                return error_errno(-r, "cannot set its attribute \"%s\"", xattr->name);
                        reason = r == ENOSPC ? "too large for this filesystem" : strerrordesc_np(r);
                }
                omissions_add(&builder->xattrs, "%s of \"%s\" (%s)", xattr->name, node_path(node, path),
                              reason);
        }
        return 0;
}

/* Files are created with their permission bits, so most need no more. */
static bool needs_chmod(const struct builder *builder, const struct tar_entry *entry)
{
        return !S_ISLNK(entry->mode) && (S_ISDIR(entry->mode) || !builder->no_umask || (entry->mode & 07000));
}

int builder_set_attributes(struct builder *builder, struct node *node, const struct tar_entry *entry, int fd)
{
        const struct target target = { fd, S_ISREG(entry->mode) || S_ISDIR(entry->mode) ? NULL : node->name };
        const struct timespec times[] = { entry->atime, entry->mtime };
        struct tar_entry applied = *entry;
        int r;

        node->fingerprint = 0;

        /* The owner comes first, since changing it drops capabilities and the setuid bit. */
        r = set_owner(builder, target, &applied);
        if (r < 0)
                return r;

        if (needs_chmod(builder, entry) && (target.name ? fchmodat(fd, target.name, applied.mode & 07777, 0)
                                                        : fchmod(fd, applied.mode & 07777)) < 0)
                return error_errno(-errno, "cannot set its mode");

        r = set_xattrs(builder, node, target, entry);
        if (r < 0)
                return r;

        /* An ACL has the last word on the permission bits: some tars give the group's there, and some the
         * mask. */
        if (entry->n_xattrs > 0) {
                struct stat st;

                if (fstatat(fd, target.name ?: "", &st, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) < 0)
                        return error_errno(-errno, "cannot examine it");
                applied.mode = st.st_mode;
        }
        node->fingerprint += fingerprint_status(&applied, !builder->options.user_xattr);

        if ((target.name ? utimensat(fd, target.name, times, AT_SYMLINK_NOFOLLOW) : futimens(fd, times)) < 0)
                return error_errno(-errno, "cannot set its times");
        return 0;
}
