/* SPDX-License-Identifier: Apache-2.0 */
#include "base/tree.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <search.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/walk.h"
#include "common/cleanup.h"

/* Up to this many files, or beside this much dirty data of others, each file is flushed by itself. */
#define FEW_INODES 16
#define FOREIGN_DIRTY_BYTES (UINT64_C(32) << 20)

/* A disk writes about this much in the time of one more fsync(), so each file raises that allowance. */
#define FSYNC_COST_BYTES (UINT64_C(64) << 10)

struct remover {
        struct walker walker;
        uint64_t budget;
};

static int remove_directory(struct walker *walker, int dir_fd, const char *name)
{
        (void) walker;
        return unlinkat(dir_fd, name, AT_REMOVEDIR) < 0 ? -errno : 0;
}

static int remove_entry(struct walker *walker, int dir_fd, const char *name, unsigned type)
{
        struct remover *remover = (struct remover *) walker;

        if (remover->budget-- == 0)
                return -EAGAIN;
        if (unlinkat(dir_fd, name, type == DT_DIR ? AT_REMOVEDIR : 0) == 0)
                return WALK_SKIP;
        if (errno != ENOTEMPTY && errno != EEXIST)
                return -errno;

        /* Without CAP_DAC_OVERRIDE, a directory must be opened up before it can be emptied. */
        if (geteuid() != 0)
                (void) fchmodat(dir_fd, name, 0700, AT_SYMLINK_NOFOLLOW);
        return 0;
}

int tree_remove(int dir_fd, const char *name, uint64_t budget)
{
        struct remover remover = { { remove_entry, remove_directory }, budget };
        int r = walk(dir_fd, name, &remover.walker);

        if (r == -ENOTDIR || r == -ELOOP)
                r = unlinkat(dir_fd, name, 0) < 0 ? -errno : 0;
        return r == -ENOENT ? 0 : r;
}

struct measurer {
        struct walker walker;
        struct tree_usage usage;
        void *linked; /* a search tree of the inodes that have several names */
};

static int compare_inodes(const void *a, const void *b)
{
        return memcmp(a, b, sizeof(ino_t));
}

static int measure_entry(struct walker *walker, int dir_fd, const char *name, unsigned type)
{
        struct measurer *measurer = (struct measurer *) walker;
        struct stat st;

        if (fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
                return -errno;

        if (type != DT_DIR && st.st_nlink > 1) {
                ino_t *inode;

                if (tfind(&st.st_ino, &measurer->linked, compare_inodes))
                        return 0;

                inode = malloc(sizeof(*inode));
                if (!inode)
                        return -ENOMEM;
                *inode = st.st_ino;
                if (!tsearch(inode, &measurer->linked, compare_inodes)) {
                        free(inode);
                        return -ENOMEM;
                }
        }

        measurer->usage.size += (uint64_t) st.st_blocks * 512;
        measurer->usage.inodes++;
        return 0;
}

int tree_measure(int dir_fd, const char *name, struct tree_usage *ret)
{
        struct measurer measurer = { .walker.visit = measure_entry };
        int r;

        r = measure_entry(&measurer.walker, dir_fd, name, DT_DIR);
        if (r >= 0)
                r = walk(dir_fd, name, &measurer.walker);
        tdestroy(measurer.linked, free);
        if (r < 0)
                return r;

        *ret = measurer.usage;
        return 0;
}

static int open_entry(int dir_fd, const char *name)
{
        return open_resolved(dir_fd, name, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0,
                             RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
}

static int start_writeback(struct walker *walker, int dir_fd, const char *name, unsigned type)
{
        _cleanup_close_ int fd = type == DT_REG || type == DT_DIR ? open_entry(dir_fd, name) : -EBADF;

        (void) walker;
        if (fd >= 0 && type == DT_REG)
                (void) sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
        return fd == -EXDEV ? WALK_SKIP : 0;
}

/* What cannot be opened, such as a symlink, is made durable with its directory. A mount is no part of it. */
static int flush_entry(struct walker *walker, int dir_fd, const char *name, unsigned type)
{
        _cleanup_close_ int fd = -EBADF;

        (void) walker;
        if (type != DT_REG && type != DT_DIR)
                return 0;

        fd = open_entry(dir_fd, name);
        if (fd < 0)
                return fd == -EXDEV ? WALK_SKIP : fd;
        return fsync(fd) < 0 ? -errno : 0;
}

static uint64_t dirty_bytes(void)
{
        _cleanup_close_ int fd = open("/proc/meminfo", O_RDONLY | O_CLOEXEC);
        char text[4096] = "";
        const char *line;

        if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
                return UINT64_MAX;

        line = strstr(text, "\nDirty:");
        return line ? strtoull(line + strlen("\nDirty:"), NULL, 10) * 1024 : UINT64_MAX;
}

bool tree_prefers_syncfs(const struct tree_usage *usage)
{
        const uint64_t allowance = FOREIGN_DIRTY_BYTES + usage->inodes * FSYNC_COST_BYTES;

        return usage->inodes > FEW_INODES && dirty_bytes() <= tree_disk_bytes(usage) + allowance;
}

int tree_flush(int dir_fd, const struct tree_usage *usage)
{
        int r;

        if (tree_prefers_syncfs(usage))
                return syncfs(dir_fd) < 0 ? -errno : 0;

        r = walk(dir_fd, ".", &(struct walker){ .visit = start_writeback });
        if (r >= 0)
                r = walk(dir_fd, ".", &(struct walker){ .visit = flush_entry });
        if (r < 0)
                return r;

        return fsync(dir_fd) < 0 ? -errno : directory_flush(dir_fd, "..");
}
