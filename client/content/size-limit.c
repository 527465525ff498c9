/* SPDX-License-Identifier: Apache-2.0 */
#include "content/size-limit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/io.h"
#include "content/cover.h"
#include "content/stack.h"
#include "core/directory.h"
#include "kernel/ext4.h"
#include "kernel/host.h"
#include "kernel/loop.h"
#include "shm/crash.h"

#define SIZE_LIMIT_MIN (UINT64_C(1) << 20)
#define SIZE_LIMIT_MAX (UINT64_C(8) << 40)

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

static int configure(int fs_fd, int loop_fd, bool is_volatile)
{
        char source[32];

        /* With "discard", what is deleted in it goes back to the store's filesystem. */
        (void) snprintf(source, sizeof(source), "/proc/self/fd/%d", loop_fd);
        if (fsconfig(fs_fd, FSCONFIG_SET_STRING, "source", source, 0) < 0 ||
            fsconfig(fs_fd, FSCONFIG_SET_FLAG, "discard", NULL, 0) < 0 ||
            (is_volatile && fsconfig(fs_fd, FSCONFIG_SET_FLAG, "nobarrier", NULL, 0) < 0))
                return -1;
        return fsconfig(fs_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0);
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
        if (loop_fd < 0)
                return loop_fd;

        fd = configure(fs_fd, loop_fd, entry_marks(store, id) & MARK_VOLATILE) < 0
                     ? -1
                     : fsmount(fs_fd, FSMOUNT_CLOEXEC, 0);
        if (fd < 0)
                return error_errno(-errno,
                                   "cannot mount its filesystem image (the kernel's log may say why)");

        CRASH_POINT("volume-mounted");
        return fd;
}

int size_limit_usage(const lamina_store *store, slot_id id, struct tree_usage *ret)
{
        _cleanup_close_ int fd = size_limit_open(store, id);
        struct statfs st;

        if (fd < 0)
                return fd;
        if (fstatfs(fd, &st) < 0)
                return error_errno(-errno, "cannot examine its filesystem");

        ret->size = (st.f_blocks - st.f_bfree) * st.f_bsize;
        ret->inodes = st.f_files - st.f_ffree - EXT4_OWN_INODES;
        return 0;
}
