/* SPDX-License-Identifier: Apache-2.0 */
#include "support/tar.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/test.h"

#define BLOCK 512

static const char zeros[2 * BLOCK];

static void append(int fd, const void *data, size_t size)
{
        assert_int_equal(write(fd, data, size), size);
}

static void add_header(int fd, const char *path, char type, unsigned mode, unsigned size, const char *target)
{
        char header[BLOCK] = { 0 };
        unsigned sum = 0;

        assert_true(snprintf(header, 100, "%s", path) < 100);
        assert_true(snprintf(header + 157, 100, "%s", target) < 100);
        (void) snprintf(header + 100, 57, "%07o %07o %07o %011o %011o %8s", mode & 07777, 0, 0, size,
                        1700000000, "");
        header[156] = type;
        (void) snprintf(header + 257, 6, "ustar");
        memset(header + 263, '0', 2);

        for (size_t i = 0; i < BLOCK; i++)
                sum += (unsigned char) header[i];
        (void) snprintf(header + 148, 7, "%06o", sum & 0777777);
        append(fd, header, BLOCK);
}

int tar_begin(void)
{
        int fd = memfd_create("tar", MFD_CLOEXEC);

        assert_true(fd >= 0);
        return fd;
}

void tar_add_directory(int fd, const char *path)
{
        add_header(fd, path, '5', 0755, 0, "");
}

void tar_add_file(int fd, const char *path, const char *text)
{
        size_t size = strlen(text);

        add_header(fd, path, '0', 0644, (unsigned) size, "");
        append(fd, text, size);
        append(fd, zeros, -size % BLOCK);
}

void tar_add_symlink(int fd, const char *path, const char *target)
{
        add_header(fd, path, '2', 0777, 0, target);
}

void tar_end(int fd)
{
        append(fd, zeros, sizeof(zeros));
        assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
}
