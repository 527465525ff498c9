/* SPDX-License-Identifier: Apache-2.0 */
#include "image/spool.h"

#include <fcntl.h>
#include <sys/param.h>

#include "api/transfer.h"
#include "base/error.h"
#include "base/io.h"
#include "core/store.h"

static int on_waiting_for_room(void *observer)
{
        return observer_progress(observer, "wait", "", 0, 0);
}

static int spool_write(struct sink *sink, const void *data, size_t size)
{
        struct spool *spool = (struct spool *) sink;
        int r;

        r = min_free_ensure(&spool->min_free, size, on_waiting_for_room, spool->observer);
        if (r < 0)
                return r;

        r = write_all(spool->fd, data, size);
        if (r < 0)
                return error_errno(r, "cannot write a temporary copy");

        spool->size += size;
        return 0;
}

void spool_init(struct spool *spool, int fd)
{
        *spool = (struct spool){ .sink.write = spool_write, .fd = fd };
}

int spool_open(struct spool *spool, lamina_store *store, struct observer *observer)
{
        const int flags = O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC;
        const char *directory = lamina_store_root(store);
        int fd = open(directory, flags, 0600);

        if (fd < 0 && errno != ENOSPC && errno != EDQUOT) {
                directory = secure_getenv("TMPDIR");
                if (!directory || !*directory)
                        directory = "/var/tmp";
                fd = open(directory, flags, 0600);
        }
        if (fd < 0)
                return error_errno(-errno, "cannot make a temporary file in \"%s\"", directory);

        spool_init(spool, fd);
        spool->observer = observer;
        transfer_guard_free_space(&spool->min_free, store);
        return 0;
}

void spool_close(struct spool *spool)
{
        closep(&spool->fd);
}

static ssize_t slice_read(struct source *source, void *buffer, size_t size)
{
        struct slice *slice = (struct slice *) source;
        ssize_t n = pread_all(slice->fd, buffer, MIN(size, slice->end - slice->offset), slice->offset);

        if (n < 0)
                return error_errno((int) n, "cannot read the input");

        slice->offset += n;
        return n;
}

void slice_init(struct slice *slice, int fd, uint64_t offset, uint64_t size)
{
        *slice =
                (struct slice){ .source.read = slice_read, .fd = fd, .offset = offset, .end = offset + size };
}
