/* SPDX-License-Identifier: Apache-2.0 */
#include "dedup/same-bytes.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"

#define COMPARE_SIZE (32 << 10)

bool same_size(int fd, uint64_t size)
{
        struct stat st;

        return fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && (uint64_t) st.st_size == size;
}

bool same_bytes(int fd, uint64_t offset, const void *bytes, size_t size)
{
        char theirs[COMPARE_SIZE];

        for (size_t done = 0; done < size; done += COMPARE_SIZE) {
                const ssize_t n = MIN(size - done, COMPARE_SIZE);

                if (pread_all(fd, theirs, n, offset + done) != n ||
                    memcmp(theirs, (const char *) bytes + done, n) != 0)
                        return false;
        }
        return true;
}

/* The first offset from `offset` on at which the file has data, or `size`. */
static uint64_t skip_hole(int fd, uint64_t offset, uint64_t size)
{
        const off_t start = lseek(fd, (off_t) offset, SEEK_DATA);

        return start >= 0 ? MIN((uint64_t) start, size) : errno == ENXIO ? size : offset;
}

bool same_files(int fd, int other_fd, uint64_t size)
{
        char other[COMPARE_SIZE];

        for (uint64_t offset = 0; offset < size;) {
                const ssize_t n = MIN(size - offset, COMPARE_SIZE);

                if (pread_all(other_fd, other, n, offset) != n || !same_bytes(fd, offset, other, n))
                        return false;

                offset += n;
                if (is_zeros(other, n)) {
                        const uint64_t start = skip_hole(fd, offset, size);

                        offset = skip_hole(other_fd, offset, start);
                }
        }
        return true;
}
