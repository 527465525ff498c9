/* SPDX-License-Identifier: Apache-2.0 */
#include "checkpoint/same.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/param.h>
#include <sys/vfs.h>

#include "base/error.h"
#include "base/io.h"
#include "change/compare.h"
#include "kernel/id-map.h"

#define CHUNK_SIZE (64 << 10)

static uint64_t packed_id(uint64_t id)
{
        return id == ID_MAP_MOUNTER ? 0 : id;
}

bool same_status(const struct tar_entry *a, const struct tar_entry *b)
{
        struct tar_entry packed = *a;

        packed.uid = packed_id(a->uid);
        packed.gid = packed_id(a->gid);
        return same_attributes(&packed, b) && a->size == b->size && a->device == b->device &&
               a->mtime.tv_sec == b->mtime.tv_sec && a->mtime.tv_nsec == b->mtime.tv_nsec &&
               strcmp(a->link ?: "", b->link ?: "") == 0;
}

int same_content(int fd, int old_fd, uint64_t size, struct sink *pulse)
{
        _cleanup_close_ int ours = inode_reopen(fd), theirs = ours < 0 ? ours : inode_reopen(old_fd);
        _cleanup_free_ char *chunks = malloc(2 * (size_t) CHUNK_SIZE);

        if (theirs < 0 || !chunks)
                return theirs < 0 ? theirs : error_oom();

        for (uint64_t offset = 0; offset < size; offset += CHUNK_SIZE) {
                const size_t wanted = MIN(size - offset, CHUNK_SIZE);
                const ssize_t n = pread_all(ours, chunks, wanted, offset);
                const ssize_t m = pread_all(theirs, chunks + CHUNK_SIZE, wanted, offset);
                int r;

                if (n < 0 || m < 0)
                        return error_errno((int) MIN(n, m), "cannot read it");
                if (n != m || memcmp(chunks, chunks + CHUNK_SIZE, n) != 0)
                        return 0;

                r = pulse->write(pulse, "", 0);
                if (r < 0)
                        return r;
        }
        return 1;
}

/* tmpfs maps a page as writable when it is first read, so a later store is no event at all. */
bool mappings_leave_times(int fd)
{
        struct statfs st;

        return fstatfs(fd, &st) == 0 && (st.f_type == EXT4_SUPER_MAGIC || st.f_type == XFS_SUPER_MAGIC);
}

/*
 * The kernel grants a read lease only then. If someone opens the file for writing before the lease is given
 * back, it sends SIGIO to the descriptor's owner. That is this thread, and the signal ends with it.
 */
bool has_no_writer(int fd)
{
        const struct f_owner_ex owner = { F_OWNER_TID, gettid() };
        _cleanup_close_ int readable = inode_reopen(fd);

        if (readable < 0 || fcntl(readable, F_SETOWN_EX, &owner) < 0 ||
            fcntl(readable, F_SETLEASE, F_RDLCK) < 0)
                return false;

        /* Closing would not do: a child that another thread has just forked shares the descriptor. */
        (void) fcntl(readable, F_SETLEASE, F_UNLCK);
        return true;
}
