/* SPDX-License-Identifier: Apache-2.0 */
#include "rig/file-sets.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/tar.h"

#define SIZE_MOST 40000

/* The shared form keeps the smallest in its metadata. */
static const size_t sizes[N_SET_FILES] = { 40000, 30000, 20,    4096, 9000, 300,
                                           12000, 4097,  20000, 64,   7000, 16384 };

static const char *name_of(unsigned number)
{
        static char name[16];

        (void) snprintf(name, sizeof(name), "file-%u", number);
        return name;
}

/* It compresses badly, so that a partial pull has something to spare. */
static const char *text_of(unsigned number)
{
        static char texts[N_SET_FILES][SIZE_MOST + 1];
        uint32_t state = number + 1;
        char *text = texts[number];

        for (size_t i = text[0] ? sizes[number] : 0; i < sizes[number]; i++) {
                state = state * 1664525 + 1013904223;
                text[i] = (char) ('0' + (state >> 26));
        }
        return text;
}

void file_set_import(lamina_store *store, file_set files, const char *parent, const char *tag)
{
        const struct lamina_import_options options = { .struct_size = sizeof(options),
                                                       .parent = parent,
                                                       .tag = tag };
        const int fd = tar_begin();

        for (unsigned number = 0; number < N_SET_FILES; number++)
                if (files & 1U << number)
                        tar_add_file(fd, name_of(number), text_of(number));
        tar_end(fd);

        require_ok(lamina_import(store, fd, &options, NULL));
        close(fd);
}

static bool has_file(int root_fd, unsigned number)
{
        const int fd = openat(root_fd, name_of(number), O_RDONLY | O_CLOEXEC);
        char content[SIZE_MOST + 1];
        ssize_t n;

        require(fd >= 0 || errno == ENOENT, "cannot open %s: %m", name_of(number));
        if (fd < 0)
                return false;

        require_system(n = read(fd, content, sizeof(content)));
        require((size_t) n == sizes[number] && memcmp(content, text_of(number), n) == 0, "%s is not whole",
                name_of(number));
        close(fd);
        return true;
}

/* From anywhere, since the order decides what a stream fetches first. */
file_set file_set_read(lamina_mountpoint *mountpoint)
{
        const unsigned first = random() % N_SET_FILES;
        file_set files = 0;
        int root_fd;

        require_ok(root_fd = lamina_mountpoint_fd(mountpoint));
        for (unsigned i = first; i < first + N_SET_FILES; i++)
                files |= has_file(root_fd, i % N_SET_FILES) << i % N_SET_FILES;
        return files;
}

int file_set_of(lamina_layer *layer, file_set *ret)
{
        const struct lamina_mount_options options = { .struct_size = sizeof(options),
                                                      .flags = LAMINA_MOUNT_DETACHED };
        lamina_mountpoint *mountpoint;
        const int r = lamina_mount(layer, &options, &mountpoint);

        if (r < 0)
                return r;

        *ret = file_set_read(mountpoint);
        return lamina_unmount(mountpoint, 0);
}

void file_set_change(lamina_layer *layer, unsigned number, bool present)
{
        lamina_mountpoint *mountpoint;
        int dir_fd, fd;

        require_ok(lamina_mount(layer, NULL, &mountpoint));
        require_system(dir_fd = open(lamina_mountpoint_path(mountpoint), O_RDONLY | O_CLOEXEC));

        if (present) {
                require_system(fd = openat(dir_fd, ".new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
                require(write(fd, text_of(number), sizes[number]) == (ssize_t) sizes[number], "write: %m");
                require_system(fsync(fd));
                close(fd);
                require_system(renameat(dir_fd, ".new", dir_fd, name_of(number)));
        } else
                require_system(unlinkat(dir_fd, name_of(number), 0));

        require_system(fsync(dir_fd));
        close(dir_fd);
        require_ok(lamina_unmount(mountpoint, 0));
}
