/* SPDX-License-Identifier: Apache-2.0 */
#include "dedup/file-table.h"

#include <endian.h>
#include <fcntl.h>

#include "base/error.h"
#include "base/io.h"
#include "records/checksum.h"

#define TABLE_SIZE_MAX ((size_t) 1 << 30)

/* Its own inverse. `from` and `to` may be the same. */
static void swap_order(const struct file_row *from, struct file_row *to, size_t n_rows)
{
        for (size_t i = 0; i < n_rows; i++)
                to[i] = (struct file_row){ htole64(from[i].key), htole64(from[i].size),
                                           htole64(from[i].bytes) };
}

/* A last row has the checksum of the others, and their number. */
static struct file_row last_row(const struct file_row *stored, size_t n_rows)
{
        return (struct file_row){ htole64(checksum(stored, n_rows * sizeof(*stored))), htole64(n_rows), 0 };
}

int file_table_write(int dir_fd, const char *path, const struct file_row *rows, size_t n_rows)
{
        _cleanup_free_ struct file_row *stored = calloc(n_rows + 1, sizeof(*stored));
        _cleanup_close_ int fd = -EBADF;
        int r;

        if (!stored)
                return error_oom();

        swap_order(rows, stored, n_rows);
        stored[n_rows] = last_row(stored, n_rows);

        fd = openat(dir_fd, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        r = fd < 0 ? -errno : write_all(fd, stored, (n_rows + 1) * sizeof(*stored));
        return r < 0 ? error_errno(r, "cannot write the table of data files") : 0;
}

int file_table_read(int dir_fd, const char *path, struct file_row **ret, size_t *ret_n)
{
        _cleanup_free_ char *data = NULL;
        struct file_row *rows, last;
        size_t size, n;
        int r;

        r = file_read(dir_fd, path, TABLE_SIZE_MAX, &data, &size);
        if (r < 0)
                return r == -ENOENT ? error_set(-EBADMSG, "the table of data files is missing")
                                    : error_errno(r, "cannot read the table of data files");
        if (size == 0 || size % sizeof(*rows) != 0)
                return error_set(-EBADMSG, "the table of data files is cut short");

        rows = (void *) data;
        n = size / sizeof(*rows) - 1;
        last = last_row(rows, n);
        if (rows[n].key != last.key || rows[n].size != last.size)
                return error_set(-EBADMSG, "the table of data files is damaged");

        swap_order(rows, rows, n);
        *ret = (void *) TAKE_PTR(data);
        *ret_n = n;
        return 0;
}
