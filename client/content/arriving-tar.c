/* SPDX-License-Identifier: Apache-2.0 */
#include "content/arriving-tar.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/io.h"
#include "core/directory.h"
#include "dedup/data-files.h"

/* The file may come from another process, so it is polled for. */
#define PAUSE_USEC 5000

/* Opens the file that the current item names. */
static int open_file(struct arriving_tar *tar)
{
        closep(&tar->fd);
        tar->fd = openat(tar->files->data_fd, DATA_NAME(tar->item.a), O_RDONLY | O_CLOEXEC | O_NOATIME);
        if (tar->fd >= 0)
                return 0;
        if (errno != ENOENT)
                return error_errno(-errno, "cannot open a file that was fetched");

        usleep(PAUSE_USEC);
        return -EAGAIN;
}

static ssize_t read_content(struct arriving_tar *tar, void *buffer, size_t size)
{
        const ssize_t n = pread_all(tar->fd, buffer, MIN(size, tar->item.b), tar->item.a);

        if (n <= 0)
                return error_errno(n < 0 ? (int) n : -EIO, "cannot read a file that was fetched");

        tar->item.a += n;
        tar->item.b -= n;
        return n;
}

static ssize_t tar_read_next(struct source *source, void *buffer, size_t size)
{
        struct arriving_tar *tar = (struct arriving_tar *) source;
        struct reassembly_item *item = &tar->item;

        while (!arriving_tar_has_ended(tar)) {
                int r;

                if (item->type == ITEM_BYTES && item->size > 0) {
                        size = MIN(size, item->size);
                        memcpy(buffer, item->data, size);
                        item->data += size;
                        item->size -= size;
                        return (ssize_t) size;
                }
                if (item->type == ITEM_CONTENT && item->b > 0)
                        return read_content(tar, buffer, size);

                r = (item->type == ITEM_FILE ? open_file(tar) : 0) ?: reassembly_read(tar->record, item);
                if (r < 0)
                        return r;
        }
        return 0;
}

int arriving_tar_open(struct arriving_tar *tar, const struct arriving_files *files)
{
        _cleanup_close_ int fd = directory_open_member(files->store, files->id, LAYER_SHARED);

        *tar = (struct arriving_tar){ .source.read = tar_read_next, .files = files, .fd = -EBADF };
        return fd < 0 ? fd : reassembly_reader_new(fd, &tar->record);
}

void arriving_tar_close(struct arriving_tar *tar)
{
        if (!tar->files)
                return;

        reassembly_reader_freep(&tar->record);
        closep(&tar->fd);
}
