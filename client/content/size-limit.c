/* SPDX-License-Identifier: Apache-2.0 */
#include "content/size-limit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

/* After <sys/mount.h>, which cannot follow it. */
#include <linux/fs.h>

#include "base/io.h"
#include "common/closed-stdio.h"
#include "content/cover.h"
#include "content/stack.h"
#include "core/directory.h"
#include "kernel/e2fsck.h"
#include "kernel/ext4.h"
#include "kernel/host.h"
#include "kernel/loop.h"
#include "shm/crash.h"

#define SIZE_LIMIT_MIN (UINT64_C(1) << 20)
#define SIZE_LIMIT_MAX (UINT64_C(8) << 40)

/* One of ext4's block groups. Trimming all at once would read the groups that were never used too. */
#define TRIM_STEP ((off_t) 128 << 20)

/* An image that takes less is not worth another mount. */
#define TRIM_MIN (1 << 20)

/* udev looks at each new loop device, and keeps it for that moment. */
#define LINGER_ATTEMPTS 10

static int open_context(void)
{
        int fd = fsopen("ext4", FSOPEN_CLOEXEC);

        if (fd >= 0)
                return fd;
        return errno == ENODEV ? error_set(-EOPNOTSUPP, "this kernel has no ext4")
                               : error_errno(-errno, "cannot mount a filesystem");
}

static int check_host(void)
{
        GUARD_STDIO();
        _cleanup_close_ int fd = -EBADF;

        if (host_is_rootless())
                return error_set(-EPERM, "only the host's root can mount the filesystem that it takes");

        fd = open_context();
        return fd < 0 ? fd : loop_check() ?: ext4_check();
}

int size_limit_check(uint64_t size_limit)
{
        int r;

        if (size_limit < SIZE_LIMIT_MIN || size_limit > SIZE_LIMIT_MAX)
                return error_set(-EINVAL, "a size limit is from 1 MiB to 8 TiB, not %" PRIu64 " bytes",
                                 size_limit);

        r = check_host();
        return r < 0 ? error_prefix(r, "a size limit cannot be enforced here") : 0;
}

static int read_root(const lamina_store *store, const struct record *record, struct inode *below)
{
        _cleanup_(stack_done) struct stack lowers = { 0 };

        return stack_of_committed(store, record->parent, &lowers)
                       ?: cover_read_root(store, stack_top(&lowers), below);
}

/* Few roots have xattrs, so only those pay for a mount. */
static int add_root_xattrs(const lamina_store *store, slot_id id, const struct inode *below)
{
        _cleanup_close_ int volume_fd = size_limit_open(store, id), fd = -EBADF;
        int r;

        if (volume_fd < 0)
                return volume_fd;

        fd = directory_open(volume_fd, LAYER_TREE);
        r = fd < 0 ? error_errno(fd, "cannot open it") : cover_apply(below, fd);
        if (r >= 0 && syncfs(fd) < 0)
                r = error_errno(-errno, "cannot flush it");
        return r < 0 ? error_prefix(r, "its root") : 0;
}

int size_limit_create(lamina_store *store, slot_id id, const struct record *record)
{
        GUARD_STDIO();
        struct ext4_options format = { .room = record->size_limit,
                                       .journal = !(record->flags & RECORD_VOLATILE) };
        _cleanup_(inode_free) struct inode below = { 0 };
        _cleanup_close_ int dir_fd = -EBADF, fd = -EBADF;
        int r;

        r = read_root(store, record, &below) ?: directory_make(store, id);
        if (r >= 0)
                r = dir_fd = directory_open_member(store, id, NULL);
        if (r < 0)
                return r;

        fd = openat(dir_fd, LAYER_VOLUME, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd < 0)
                return error_errno(-errno, "cannot create its filesystem image");

        format.upper = below.entry.mode != 0
                               ? below.st
                               : (struct stat){ .st_mode = S_IFDIR | 0755, .st_mtime = time(NULL) };
        r = ext4_write(fd, &format);
        CRASH_POINT("volume-formatted");
        if (r >= 0 && below.entry.n_xattrs > 0)
                r = add_root_xattrs(store, id, &below);
        if (r >= 0 && format.journal && (fsync(fd) < 0 || fsync(dir_fd) < 0 || fsync(store->layers_fd) < 0))
                r = error_errno(-errno, "cannot flush its filesystem image");
        return r;
}

static int open_image_to_read(const lamina_store *store, slot_id id)
{
        int fd = openat(store->layers_fd, DIRECTORY_PATH(store, id, LAYER_VOLUME),
                        O_RDONLY | O_CLOEXEC | O_NOFOLLOW);

        return fd < 0 ? error_errno(-errno, "cannot open its filesystem image") : fd;
}

/* Where the store's filesystem is read-only. A device that is still there from before may be writable. */
static int open_loop_to_read(const lamina_store *store, slot_id id)
{
        _cleanup_close_ int fd = open_image_to_read(store, id);

        return fd < 0 ? fd : loop_open_read_only(fd);
}

static int configure(int fs_fd, int loop_fd, bool is_volatile)
{
        int read_only = 0;
        char source[32];

        if (ioctl(loop_fd, BLKROGET, &read_only) < 0 ||
            (read_only && fsconfig(fs_fd, FSCONFIG_SET_FLAG, "ro", NULL, 0) < 0))
                return -1;

        /*
         * With "discard", the room of what is deleted goes back to the store's filesystem at once. But ext4
         * then also discards what a transaction would have freed that failed for lack of room, and that the
         * replay of the journal leaves in use. So a durable layer waits for size_limit_trim().
         */
        (void) snprintf(source, sizeof(source), "/proc/self/fd/%d", loop_fd);
        if (fsconfig(fs_fd, FSCONFIG_SET_STRING, "source", source, 0) < 0 ||
            (is_volatile && fsconfig(fs_fd, FSCONFIG_SET_FLAG, "discard", NULL, 0) < 0) ||
            (is_volatile && fsconfig(fs_fd, FSCONFIG_SET_FLAG, "nobarrier", NULL, 0) < 0))
                return -1;
        return fsconfig(fs_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0);
}

/* A loop device passes any failure of a write on as EIO. */
static int explain_mount(const lamina_store *store, int error)
{
        if (error == -EIO && directory_disk_is_full(store))
                return error_set(-ENOSPC, "cannot mount its filesystem image: the store's disk is full (free "
                                          "some space, or roll the layer back)");
        return error_errno(error, "cannot mount its filesystem image (the kernel's log may say why)");
}

/* The kernel keeps one superblock for a device, so one device for the image is all that it takes. */
int size_limit_open(const lamina_store *store, slot_id id)
{
        _cleanup_close_ int fs_fd = open_context(), loop_fd = -EBADF;
        int fd;

        if (fs_fd < 0)
                return fs_fd;

        /* As for any writable layer, this tells a rebuild that has lost the record to keep the directory. */
        (void) mkdirat(store->layers_fd, DIRECTORY_PATH(store, id, LAYER_WORK), 0700);

        loop_fd = loop_open(store->layers_fd, DIRECTORY_PATH(store, id, LAYER_VOLUME), store->timeout_usec);
        if (loop_fd == -EROFS)
                loop_fd = open_loop_to_read(store, id);
        if (loop_fd < 0)
                return loop_fd;

        fd = configure(fs_fd, loop_fd, entry_marks(store, id) & MARK_VOLATILE) < 0
                     ? -1
                     : fsmount(fs_fd, FSMOUNT_CLOEXEC, 0);
        if (fd < 0)
                return explain_mount(store, -errno);

        CRASH_POINT("volume-mounted");
        return fd;
}

/* Then its layers are being rescued, as they are. After a disk error, statvfs() need not show it. */
static bool store_is_read_only(const lamina_store *store, slot_id id)
{
        GUARD_STDIO();
        _cleanup_close_ int fd = openat(store->layers_fd, DIRECTORY_PATH(store, id, LAYER_VOLUME),
                                        O_RDWR | O_CLOEXEC | O_NOFOLLOW);

        return fd < 0 && errno == EROFS;
}

/*
 * overlayfs does not pass these errors on, and an unmount drops them. ext4 reports lost data to one syncfs(),
 * and answers lost metadata by going read-only.
 */
static bool write_back_fails(const lamina_store *store, slot_id id)
{
        GUARD_STDIO();
        KEEP_ERROR();
        _cleanup_close_ int mount_fd = size_limit_open(store, id);
        _cleanup_close_ int fd = openat(mount_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        struct statvfs fs;

        if (fd < 0)
                return mount_fd >= 0 && errno == EIO;
        return syncfs(fd) < 0 || (fstatvfs(fd, &fs) == 0 && (fs.f_flag & ST_RDONLY));
}

int size_limit_write_back(lamina_store *store, slot_id id)
{
        struct entry layer;
        int r;

        if (entry_peek(store, id, &layer) < 0 || layer.record.kind != LAMINA_KIND_ACTIVE ||
            !layer.record.size_limit || (layer.record.flags & RECORD_MEMORY) ||
            (entry_marks(store, id) & MARK_LOST_WRITES) || store_is_read_only(store, id) ||
            !write_back_fails(store, id))
                return 0;

        r = entry_begin(store, id, OPERATION_UPDATE);
        if (r < 0)
                return error_prefix(r, "it has lost writes, and that cannot be noted");
        entry_mark(store, id, MARK_LOST_WRITES, 0);
        entry_end(store, id);
        return 0;
}

int size_limit_check_writes(lamina_store *store, slot_id id)
{
        const int r = size_limit_write_back(store, id);

        if (r < 0 || !(entry_marks(store, id) & MARK_LOST_WRITES) || store_is_read_only(store, id))
                return r;
        return error_set(-EIO,
                         "it has lost writes, because the store's disk was full or failed (roll it back, "
                         "or mount it anew and check its files)");
}

/* As loop_exclude(), for an image that has just been unmounted. */
static int exclude_devices(const lamina_store *store, slot_id id)
{
        for (unsigned attempt = 0;; attempt++) {
                int fd = loop_exclude(store->layers_fd, DIRECTORY_PATH(store, id, LAYER_VOLUME));
                uint32_t n_handles, n_mounts;

                hold_count(store->segment, id, &n_handles, &n_mounts);
                if (fd != -EAGAIN || n_mounts > 0 || attempt == LINGER_ATTEMPTS)
                        return fd;
                usleep(250U << attempt);
        }
}

static void trim(const lamina_store *store, slot_id id)
{
        GUARD_STDIO();
        const char *path = DIRECTORY_PATH(store, id, LAYER_VOLUME);
        _cleanup_close_ int image_fd = -EBADF, mount_fd = -EBADF, root_fd = -EBADF;

        /* So the superblock will be a new one, with nothing free that is not free on the disk. */
        image_fd = exclude_devices(store, id);
        if (image_fd < 0)
                return;
        closep(&image_fd);

        image_fd = openat(store->layers_fd, path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
        mount_fd = size_limit_open(store, id);
        root_fd = openat(mount_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        for (off_t at = 0; (at = lseek(image_fd, at, SEEK_DATA)) >= 0; at += TRIM_STEP) {
                at -= at % TRIM_STEP;
                if (ioctl(root_fd, FITRIM, &(struct fstrim_range){ .start = at, .len = TRIM_STEP }) < 0)
                        break;
        }
}

void size_limit_trim(lamina_store *store, slot_id id)
{
        struct entry layer;
        struct stat st;

        if (entry_peek(store, id, &layer) < 0 || !layer.record.size_limit ||
            (layer.record.flags & RECORD_VOLATILE) ||
            fstatat(store->layers_fd, DIRECTORY_PATH(store, id, LAYER_VOLUME), &st, AT_SYMLINK_NOFOLLOW) <
                    0 ||
            st.st_blocks * 512 < TRIM_MIN)
                return;

        /* While we own the layer nobody mounts it, so nothing is deleted in it. */
        KEEP_ERROR();
        if (entry_begin(store, id, OPERATION_UNMOUNT) >= 0) {
                trim(store, id);
                entry_end(store, id);
        }
}

int size_limit_fsck(const lamina_store *store, slot_id id, bool repair)
{
        /* A mount replays the journal, which a mere check by e2fsck would pass over. */
        _cleanup_close_ int fd = size_limit_open(store, id);

        if (fd < 0 && !repair)
                return fd == -EINVAL || fd == -EBADMSG ? -EUCLEAN : fd;
        closep(&fd);

        fd = exclude_devices(store, id);
        if (fd == -EROFS && !repair)
                fd = open_image_to_read(store, id);
        return fd < 0 ? fd : e2fsck_run(fd, repair);
}
