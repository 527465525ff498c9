/* SPDX-License-Identifier: Apache-2.0 */
#include "records/overflow.h"

#include <fcntl.h>
#include <inttypes.h>
#include <lz4.h>
#include <stdio.h>

#include "base/error.h"
#include "base/io.h"
#include "common/closed-stdio.h"
#include "records/checksum.h"
#include "records/format.h"
#include "shm/crash.h"

#define PATH_SIZE 64

static char *path_of(char path[static PATH_SIZE], slot_id id, uint64_t sum)
{
        (void) snprintf(path, PATH_SIZE, STORE_OVERFLOW "/%" PRIx64 ".%" PRIx64, id, sum);
        return path;
}

int overflow_read(int root_fd, slot_id id, uint64_t sum, size_t size, void **ret)
{
        _cleanup_free_ char *packed = NULL, *blob = NULL;
        char path[PATH_SIZE];
        size_t packed_size;
        int r;

        if (size == 0 || size > (size_t) BLOB_SIZE_MAX)
                return -EBADMSG;

        r = file_read(root_fd, path_of(path, id, sum), LZ4_COMPRESSBOUND(size), &packed, &packed_size);
        if (r < 0)
                return r == -ENOMEM || r == -EMFILE || r == -ENFILE || r == -EACCES ? r : -EBADMSG;

        blob = malloc(size);
        if (!blob)
                return -ENOMEM;
        if (LZ4_decompress_safe(packed, blob, (int) packed_size, (int) size) != (int) size ||
            checksum(blob, size) != sum)
                return -EBADMSG;

        *ret = TAKE_PTR(blob);
        return 0;
}

static int write_file(int root_fd, slot_id id, uint64_t sum, struct bytes blob, bool flush)
{
        GUARD_STDIO();
        int room = LZ4_compressBound((int) blob.size), r;
        _cleanup_free_ char *packed = malloc(room);
        _cleanup_close_ int fd = -EBADF;
        char unfinished[PATH_SIZE], path[PATH_SIZE];

        if (!packed)
                return -ENOMEM;

        fd = openat(root_fd, path_of(unfinished, id, 0), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        if (fd < 0)
                return -errno;

        r = write_all(fd, packed, LZ4_compress_default(blob.data, packed, (int) blob.size, room));
        CRASH_POINT("overflow-written");
        if (r >= 0 &&
            ((flush && fsync(fd) < 0) || renameat(root_fd, unfinished, root_fd, path_of(path, id, sum)) < 0))
                r = -errno;
        if (r < 0)
                (void) unlinkat(root_fd, unfinished, 0);
        return r;
}

int overflow_write(int root_fd, slot_id id, struct bytes blob, bool flush)
{
        uint64_t sum = checksum(blob.data, blob.size);
        _cleanup_free_ void *existing = NULL;
        int r;

        r = overflow_read(root_fd, id, sum, blob.size, &existing);
        if (r < 0)
                r = write_file(root_fd, id, sum, blob, flush);
        if (r >= 0 && flush)
                r = directory_flush(root_fd, STORE_OVERFLOW);

        return r < 0 ? error_errno(r, "cannot write a large record") : 0;
}

void overflow_remove(int root_fd, slot_id id, struct bytes blob)
{
        char path[PATH_SIZE];

        (void) unlinkat(root_fd, path_of(path, id, checksum(blob.data, blob.size)), 0);
}

void overflow_prune(int root_fd, bool (*keep)(void *userdata, slot_id id, uint64_t sum), void *userdata)
{
        _cleanup_close_ int fd = directory_open(root_fd, STORE_OVERFLOW);
        _cleanup_(closedirp) DIR *dir = fd < 0 ? NULL : fdopendir(fd);

        if (!dir)
                return;
        TAKE_FD(fd);

        for (const struct dirent *entry; (entry = readdir(dir));) {
                char *end;
                slot_id id = strtoull(entry->d_name, &end, 16);

                if (id != 0 && *end == '.' && !keep(userdata, id, strtoull(end + 1, NULL, 16)))
                        (void) unlinkat(dirfd(dir), entry->d_name, 0);
        }
}
