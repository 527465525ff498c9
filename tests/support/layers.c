/* SPDX-License-Identifier: Apache-2.0 */
#include "support/layers.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

int layer_create(lamina_store *store, const char *name, const char *parent, uint64_t flags,
                 lamina_layer **ret)
{
        const struct lamina_create_options options = { .struct_size = sizeof(options), .flags = flags };

        return lamina_create(store, name, parent, &options, ret);
}

struct lamina_info layer_stat(lamina_store *store, const char *ref)
{
        struct lamina_info info = { .struct_size = sizeof(info) };

        assert_ok(lamina_stat(store, ref, &info));
        return info;
}

bool layer_exists(lamina_store *store, const char *ref)
{
        struct lamina_info info = { .struct_size = sizeof(info) };

        return lamina_stat(store, ref, &info) == 0;
}

lamina_mountpoint *layer_mount(lamina_layer *layer, uint64_t flags)
{
        const struct lamina_mount_options options = { .struct_size = sizeof(options), .flags = flags };
        lamina_mountpoint *mountpoint;

        assert_ok(lamina_mount(layer, &options, &mountpoint));
        return mountpoint;
}

void layer_write(lamina_layer *layer, const char *path, const char *text)
{
        lamina_mountpoint *mountpoint = layer_mount(layer, 0);
        int fd = openat(lamina_mountpoint_fd(mountpoint), path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                        0644);

        assert_int_equal(write(fd, text, strlen(text)), strlen(text));
        close(fd);
        assert_ok(lamina_unmount(mountpoint, 0));
}

void assert_layer_has(lamina_layer *layer, const char *path, const char *text)
{
        lamina_mountpoint *mountpoint = layer_mount(layer, 0);
        int fd = openat(lamina_mountpoint_fd(mountpoint), path, O_RDONLY | O_CLOEXEC);
        char found[256] = "";

        assert_true(read(fd, found, sizeof(found) - 1) >= 0);
        assert_string_equal(found, text);
        close(fd);
        assert_ok(lamina_unmount(mountpoint, 0));
}

unsigned count_files(const char *root, const char *directory)
{
        char path[PATH_MAX];
        unsigned n = 0;
        DIR *dir;

        snprintf(path, sizeof(path), "%s/%s", root, directory);
        dir = opendir(path);
        if (!dir)
                test_fail("cannot list %s", path);

        while (readdir(dir))
                n++;
        closedir(dir);
        return n - 2;
}

unsigned count_mounts_under(const char *root)
{
        FILE *table = fopen("/proc/self/mountinfo", "re");
        char line[8192];
        unsigned n = 0;

        assert_non_null(table);
        while (fgets(line, sizeof(line), table))
                n += strstr(line, root) != NULL;
        fclose(table);
        return n;
}

void assert_store_empty(const struct scratch *scratch)
{
        struct lamina_status status = scratch_status(scratch->store);

        assert_int_equal(status.n_layers, 0);
        assert_int_equal(status.n_images + status.n_tags, 0);
        assert_int_equal(status.n_pending, 0);
        assert_int_equal(count_files(scratch->root, "layers"), 0);
        assert_int_equal(count_files(scratch->root, "overflow"), 0);
        assert_int_equal(count_mounts_under(scratch->root), 0);
}
