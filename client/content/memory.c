/* SPDX-License-Identifier: Apache-2.0 */
#include "content/memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "base/tree.h"
#include "content/cover.h"
#include "content/form.h"
#include "content/stack.h"
#include "core/abroad.h"
#include "core/memory-place.h"
#include "kernel/mount-namespace.h"
#include "shm/crash.h"

#define LIMIT_MIN (UINT64_C(1) << 20)
#define LIMIT_MAX (UINT64_C(8) << 40)
#define LIMIT_DEFAULT (UINT64_C(1) << 30)

/* An inode takes the kernel's memory, which the size does not count. */
#define BYTES_PER_INODE 4096
#define INODES_TO_MOUNT 16

int memory_choose_limit(uint64_t *size_limit)
{
        if (*size_limit == 0)
                *size_limit = LIMIT_DEFAULT;
        if (*size_limit < LIMIT_MIN || *size_limit > LIMIT_MAX)
                return error_set(-EINVAL, "a size limit is from 1 MiB to 8 TiB, not %" PRIu64 " bytes",
                                 *size_limit);
        return 0;
}

/* One call of the old kind takes less than the new ones, which set up a namespace for the detached mount. */
static int mount_tmpfs(const lamina_store *store, slot_id id, uint64_t size)
{
        char options[80];

        (void) snprintf(options, sizeof(options), "size=%" PRIu64 ",nr_inodes=%" PRIu64 ",mode=700", size,
                        size / BYTES_PER_INODE);
        return mount("tmpfs", MOUNT_PATH(store, MEMORY_PATH(store, id, NULL)), "tmpfs", 0, options) < 0
                       ? -errno
                       : 0;
}

static int fill(const lamina_store *store, int root_fd, slot_id parent)
{
        _cleanup_(stack_done) struct stack lowers = { 0 };
        _cleanup_(inode_free) struct inode below = { 0 };
        _cleanup_close_ int fd = -EBADF;
        int r;

        r = stack_of_committed(store, parent, &lowers) ?: cover_read_root(store, stack_top(&lowers), &below);
        if (r < 0)
                return r;

        if (mkdirat(root_fd, LAYER_TREE, 0755) < 0 || mkdirat(root_fd, LAYER_WORK, 0700) < 0)
                return error_errno(-errno, "cannot make its directories");

        fd = directory_open(root_fd, LAYER_TREE);
        if (fd < 0)
                return error_errno(fd, "cannot open its root");
        if (store->rootless && fgetxattr(fd, opaque_xattr(true), NULL, 0) < 0 && errno == EOPNOTSUPP)
                return error_set(-EOPNOTSUPP, "without root, a layer in memory takes Linux 6.6");

        r = cover_apply(&below, fd);
        if (r == -EOPNOTSUPP)
                return error_prefix(
                        r, "its root, on a tmpfs, which has user.* attributes only from Linux 6.6 on");
        return r < 0 ? error_prefix(r, "its root") : 0;
}

int memory_create(lamina_store *store, slot_id id, const struct record *record)
{
        _cleanup_close_ int fd = -EBADF;
        int r;

        /* The first release cannot open a store that may have shared layers. */
        r = form_may_be_shared(store);
        if (r >= 0)
                r = memory_place_make(store, id, r > 0);
        if (r < 0)
                return r;

        r = mount_tmpfs(store, id, record->size_limit);
        if (r < 0)
                return error_errno(r, "cannot mount a tmpfs for it");
        CRASH_POINT("memory-attached");

        fd = openat(store->layers_fd, MEMORY_PATH(store, id, NULL), O_PATH | O_DIRECTORY | O_CLOEXEC);
        return fd < 0 ? error_errno(-errno, "cannot open its tmpfs") : fill(store, fd, record->parent);
}

/* What the place holds says nothing: a copy of the store may have the tmpfs's files there. */
static bool is_mounted(int dir_fd, const char *place)
{
        struct statx st;

        return statx(dir_fd, place, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, 0, &st) == 0 &&
               (st.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

static int refuse_absent(void)
{
        return error_set(-ENOMEDIUM,
                         "its memory is not mounted here: it belongs to another mount namespace, has "
                         "gone with that, or belongs to the store that this one is a copy of");
}

int memory_check_here(const lamina_store *store, slot_id id)
{
        return is_mounted(store->layers_fd, MEMORY_PATH(store, id, NULL)) ? 0 : refuse_absent();
}

int memory_open(const lamina_store *store, slot_id id)
{
        const char *place = MEMORY_PATH(store, id, NULL);
        _cleanup_close_ int fd = openat(store->layers_fd, place, O_PATH | O_DIRECTORY | O_CLOEXEC);
        struct hold_cursor cursor = { 0 };

        while (fd < 0 || !is_mounted(fd, "")) {
                const pid_t pid = abroad_next_holder(store, id, &cursor);

                if (pid == 0)
                        return refuse_absent();
                closep(&fd);
                fd = abroad_open(store, pid, place);
        }
        return TAKE_FD(fd);
}

int memory_clone(const lamina_store *store, slot_id id)
{
        int fd = memory_check_here(store, id);

        if (fd < 0)
                return fd;

        fd = open_tree(AT_FDCWD, MOUNT_PATH(store, MEMORY_PATH(store, id, NULL)),
                       OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
        return fd < 0 ? error_errno(-errno, "cannot make a mount of its tmpfs") : fd;
}

struct search {
        const lamina_store *store;
        const char *place;
};

static int is_mounted_for(void *userdata, pid_t pid, uint64_t namespace)
{
        const struct search *search = userdata;
        _cleanup_close_ int fd = abroad_open(search->store, pid, search->place);

        (void) namespace;
        return fd >= 0 && is_mounted(fd, "");
}

bool memory_is_lost(const lamina_store *store, slot_id id)
{
        struct search search = { store, MEMORY_PATH(store, id, NULL) };

        return !is_mounted(store->layers_fd, search.place) &&
               mount_namespace_each_process(is_mounted_for, &search) == 0;
}

int memory_empty(const lamina_store *store, slot_id id, slot_id parent)
{
        _cleanup_close_ int fd = memory_open(store, id);
        int r;

        if (fd < 0)
                return fd;

        r = tree_remove(fd, LAYER_TREE, UINT64_MAX) ?: tree_remove(fd, LAYER_WORK, UINT64_MAX);
        if (r < 0)
                return error_errno(r, "cannot delete its files");
        CRASH_POINT("memory-emptied");

        return fill(store, fd, parent);
}

void memory_detach_mounts(const lamina_store *store, slot_id id)
{
        _cleanup_close_ int fd =
                openat(store->layers_fd, MEMORY_PATH(store, id, NULL), O_PATH | O_DIRECTORY | O_CLOEXEC);

        if (fd >= 0)
                (void) directory_detach_mounts(fd, ".");
}

void memory_lend_inodes(const lamina_store *store, const struct entry *layer, bool lend)
{
        const uint64_t n = layer->record.size_limit / BYTES_PER_INODE + (lend ? INODES_TO_MOUNT : 0);
        _cleanup_close_ int fd =
                fspick(AT_FDCWD, MOUNT_PATH(store, MEMORY_PATH(store, layer->view.id, NULL)), FSPICK_CLOEXEC);
        char text[24];

        (void) snprintf(text, sizeof(text), "%" PRIu64, n);
        if (fd >= 0 && fsconfig(fd, FSCONFIG_SET_STRING, "nr_inodes", text, 0) == 0)
                (void) fsconfig(fd, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}
