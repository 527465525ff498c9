/* SPDX-License-Identifier: Apache-2.0 */
/* Adding a data file that comes piece by piece. */
#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/error.h"
#include "base/io.h"
#include "dedup/data-files-private.h"
#include "dedup/same-bytes.h"

/* So that a file of terabytes of holes costs no time. Its key is then not that of its SHA-256. */
#define HASHED_HOLES_MAX (64 << 20)

static int begin_writing(struct data_files *files)
{
        files->taken = 0;
        files->piecemeal.fd = data_file_create(&files->piecemeal);
        return files->piecemeal.fd < 0 ? files->piecemeal.fd : hasher_new(&files->hasher);
}

static bool open_model(struct data_files *files, uint64_t size)
{
        _cleanup_close_ int fd = -EBADF;

        if (relatives_find(&files->relatives, size, NULL, &files->model))
                fd = data_file_open(files->data_fd, files->model.donor.layer, files->model.donor.number);
        if (fd >= 0 && same_size(fd, size))
                files->model_fd = TAKE_FD(fd);
        return files->model_fd >= 0;
}

int data_files_begin(struct data_files *files, uint64_t number, uint64_t size)
{
        struct content *content = &files->piecemeal;

        closep(&content->fd);
        closep(&files->model_fd);
        hasher_freep(&files->hasher);
        *content = (struct content){ files, number, .row.size = size, .fd = -EBADF };
        files->taken = files->written = files->holes = 0;
        return size <= BUFFERED_MAX || open_model(files, size) ? 0 : begin_writing(files);
}

static void take_hole(struct data_files *files, uint64_t end)
{
        static const char zeros[DISK_BLOCK];
        const uint64_t size = end - files->taken;

        files->holes += size;
        if (!files->hasher)
                memset(files->buffer + files->taken, 0, size);
        else if (files->holes > HASHED_HOLES_MAX && size > 0)
                hasher_update(files->hasher, &(uint64_t){ htole64(end) }, sizeof(end));
        else
                for (uint64_t done = 0; done < size; done += sizeof(zeros))
                        hasher_update(files->hasher, zeros, MIN(size - done, sizeof(zeros)));
        files->taken = end;
}

static int take_data(struct data_files *files, const void *data, size_t size, uint64_t offset)
{
        int r;

        take_hole(files, offset);
        files->taken += size;
        if (!files->hasher) {
                memcpy(files->buffer + offset, data, size);
                return 0;
        }

        hasher_update(files->hasher, data, size);
        r = pwrite_sparsely(files->piecemeal.fd, data, size, offset, &files->written);
        return r < 0 ? error_errno(r, "cannot write it") : 0;
}

static int copy_piece(struct data_files *files, int fd, size_t size)
{
        const struct data_files_options *options = &files->options;
        const int r = options->make_room ? options->make_room(options->userdata, size) : 0;
        ssize_t n;

        if (r < 0)
                return r;

        n = pread_all(fd, files->buffer, size, files->taken);
        if (n != (ssize_t) size)
                return error_errno(n < 0 ? (int) n : -EIO, "cannot copy its start from another layer's file");
        return take_data(files, files->buffer, size, files->taken);
}

/* Writes the file after all. What it has had so far is only in the model. */
static int leave_model(struct data_files *files)
{
        _cleanup_close_ int fd = TAKE_FD(files->model_fd);
        const uint64_t end = files->taken;
        int r = begin_writing(files);

        while (r >= 0 && files->taken < end)
                r = copy_piece(files, fd, MIN(end - files->taken, BUFFERED_MAX));
        return r;
}

int data_files_write(struct data_files *files, const void *data, size_t size, uint64_t offset)
{
        if (files->model_fd < 0)
                return take_data(files, data, size, offset);
        if (offset != files->taken || !same_bytes(files->model_fd, offset, data, size))
                return leave_model(files) ?: take_data(files, data, size, offset);

        files->taken += size;
        return 0;
}

static bool link_model(struct data_files *files, uint64_t checksum)
{
        struct content *content = &files->piecemeal;

        content->row.key = files->model.donor.key;
        return files->taken == content->row.size && checksum != 0 && checksum == files->model.checksum &&
               linkat(files->model_fd, "", files->dir_fd, DATA_NAME(content->number), AT_EMPTY_PATH) == 0;
}

int data_files_end(struct data_files *files, uint64_t checksum)
{
        struct content *content = &files->piecemeal;
        struct digest digest;
        int r;

        if (files->model_fd >= 0) {
                if (link_model(files, checksum))
                        return data_file_settle(content, -EBADF, ORIGIN_THEIRS);

                r = leave_model(files);
                if (r < 0)
                        return r;
        }

        take_hole(files, content->row.size);
        if (!files->hasher)
                return data_files_add(files, content->number, files->buffer, content->row.size, checksum);

        r = data_file_complete(content, content->fd, files->written) ?: hasher_finish(files->hasher, &digest);
        if (r < 0)
                return r;

        r = data_file_settle(content, content->fd, data_file_share(content, &digest));
        closep(&content->fd);
        return r;
}
