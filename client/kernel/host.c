/* SPDX-License-Identifier: Apache-2.0 */
#include "kernel/host.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "base/error.h"
#include "records/checksum.h"

#ifndef STATX_MNT_ID_UNIQUE
#define STATX_MNT_ID_UNIQUE 0x4000U
#endif

#define USER_NAMESPACE_HOST UINT64_C(0xeffffffd)

static uint64_t nsec_of(struct statx_timestamp time)
{
        return (uint64_t) time.tv_sec * 1000000000 + time.tv_nsec;
}

int host_locate(int fd, struct file_location *ret)
{
        struct statx st;

        if (statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID_UNIQUE, &st) < 0)
                return error_errno(-errno, "cannot examine it");

        *ret = (struct file_location){
                .device = makedev(st.stx_dev_major, st.stx_dev_minor),
                .inode = st.stx_ino,
                .mount = st.stx_mask & STATX_MNT_ID_UNIQUE ? st.stx_mnt_id : 0,
                .birth_nsec = st.stx_mask & STATX_BTIME ? nsec_of(st.stx_btime) : 0,
                .modified_nsec = nsec_of(st.stx_mtime),
                .changed_nsec = nsec_of(st.stx_ctime),
                .n_links = st.stx_nlink,
                .uid = st.stx_uid,
                .gid = st.stx_gid,
        };
        return 0;
}

int host_boot_id(uint8_t ret[static 16])
{
        static const char path[] = "/proc/sys/kernel/random/boot_id";
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
        char text[64] = "";
        const char *at = text;

        if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
                return error_errno(-errno, "cannot read %s", path);

        for (size_t i = 0; i < 16; i++, at += 2) {
                at += *at == '-';
                ret[i] = strtoul((char[]){ at[0], at[1], '\0' }, NULL, 16);
        }
        return 0;
}

/* These filesystems make a directory in sysfs for each superblock, and sysfs does not reuse inode numbers. */
uint64_t host_filesystem_instance(uint64_t device)
{
        static const char *const types[] = { "ext4", "xfs", "f2fs" };
        char path[PATH_MAX], link[NAME_MAX * 2] = "";
        struct stat st;

        (void) snprintf(path, sizeof(path), "/sys/dev/block/%u:%u", major(device), minor(device));
        if (readlink(path, link, sizeof(link) - 1) < 0)
                return 0;

        for (size_t i = 0; i < ELEMENTSOF(types); i++) {
                (void) snprintf(path, sizeof(path), "/sys/fs/%s/%s", types[i], basename(link));
                if (stat(path, &st) == 0)
                        return st.st_ino;
        }
        return 0;
}

/* The link's text, "pid:[4026531836]", is much cheaper to get than the inode behind it. */
int host_namespace(const char *kind, uint64_t *ret)
{
        char path[64], link[64] = "";
        const char *number;

        (void) snprintf(path, sizeof(path), "/proc/thread-self/ns/%s", kind);
        if (readlink(path, link, sizeof(link) - 1) < 0)
                return error_errno(-errno, "cannot read %s (is /proc mounted, and of this PID namespace?)",
                                   path);

        number = strchr(link, '[');
        *ret = number ? strtoull(number + 1, NULL, 10) : checksum(link, strlen(link));
        return 0;
}

bool host_is_rootless(void)
{
        uint64_t user_namespace;

        return geteuid() != 0 ||
               (host_namespace("user", &user_namespace) >= 0 && user_namespace != USER_NAMESPACE_HOST);
}

/* Without them overlayfs still mounts, and then fails to remove a directory. */
static int check_xattrs(int fd)
{
        bool rootless = host_is_rootless();

        if (fgetxattr(fd, rootless ? "user.overlay.opaque" : "trusted.overlay.opaque", NULL, 0) >= 0 ||
            errno != EOPNOTSUPP)
                return 0;
        return error_set(
                -EOPNOTSUPP,
                "its filesystem has no %s.* attributes, which overlayfs needs (choose a directory on "
                "ext4, XFS or btrfs%s)",
                rootless ? "user" : "trusted", rootless ? "; tmpfs has them from Linux 6.6 on" : "");
}

int host_check_filesystem(int fd)
{
        static const struct {
                uint32_t magic;
                const char *name;
        } unfit[] = {
                { OVERLAYFS_SUPER_MAGIC, "overlayfs" },
                { NFS_SUPER_MAGIC, "NFS" },
                { ECRYPTFS_SUPER_MAGIC, "eCryptfs" },
                { MSDOS_SUPER_MAGIC, "FAT" },
                { EXFAT_SUPER_MAGIC, "exFAT" },
                { CIFS_SUPER_MAGIC, "CIFS" },
                { SMB2_SUPER_MAGIC, "SMB" },
                { FUSE_SUPER_MAGIC, "FUSE" },
                { V9FS_MAGIC, "9p" },
                { CEPH_SUPER_MAGIC, "Ceph" },
                { RAMFS_MAGIC, "ramfs" },
        };
        struct statfs st;

        if (fstatfs(fd, &st) < 0)
                return error_errno(-errno, "cannot examine its filesystem");

        for (size_t i = 0; i < ELEMENTSOF(unfit); i++)
                if ((uint32_t) st.f_type == unfit[i].magic)
                        return error_set(
                                -EOPNOTSUPP,
                                "its filesystem, %s, cannot hold an overlay's upper directory (choose a "
                                "directory on ext4, XFS, btrfs or tmpfs)",
                                unfit[i].name);
        return check_xattrs(fd);
}

static bool is_usable_tmpfs(const char *path)
{
        struct statfs st;

        return path && path[0] == '/' && statfs(path, &st) == 0 && st.f_type == TMPFS_MAGIC &&
               faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0;
}

int host_runtime_directory(char *buffer, size_t size)
{
        const char *chosen = secure_getenv("LAMINA_RUNTIME_DIR");
        const char *usual = host_is_rootless() ? secure_getenv("XDG_RUNTIME_DIR") : "/run";

        if (chosen && *chosen) {
                if (!is_usable_tmpfs(chosen) || (size_t) snprintf(buffer, size, "%s", chosen) >= size)
                        return error_set(-EINVAL,
                                         "$LAMINA_RUNTIME_DIR is not a short, absolute path of a writable "
                                         "directory on tmpfs: %s",
                                         chosen);
                return 0;
        }

        if (is_usable_tmpfs(usual) && (size_t) snprintf(buffer, size, "%s/lamina", usual) < size &&
            (mkdir(buffer, 0755) == 0 || errno == EEXIST))
                return 0;

        if (!is_usable_tmpfs("/dev/shm"))
                return error_set(-ENOENT,
                                 "no tmpfs for its segment in /run, $XDG_RUNTIME_DIR or /dev/shm (set "
                                 "$LAMINA_RUNTIME_DIR)");

        (void) snprintf(buffer, size, "/dev/shm");
        return 0;
}
