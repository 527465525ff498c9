/* SPDX-License-Identifier: Apache-2.0 */
/* The same calls give the same results, whether a client is attached directly or goes through the service. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "support/load.h"
#include "support/served.h"
#include "support/tar.h"
#include "support/workers.h"

#define OPTIONS(type, ...) (&(struct type){ .struct_size = sizeof(struct type), __VA_ARGS__ })

static lamina_store *store_with_base(void **state)
{
        lamina_store *store = ((struct served *) *state)->store;

        scratch_import(store, "base", NULL);
        return store;
}

static struct lamina_info describe(lamina_store *store, const char *ref)
{
        struct lamina_info info = { .struct_size = sizeof(info) };

        assert_ok(lamina_stat(store, ref, &info));
        return info;
}

static int has_base(const char *tree)
{
        char path[LAMINA_PATH_SIZE];

        (void) snprintf(path, sizeof(path), "%s/etc/base", tree);
        return access(path, F_OK) == 0;
}

static void test_a_held_layer_outlives_its_name(void **state)
{
        lamina_store *store = store_with_base(state);
        lamina_layer *first, *second, *base;
        lamina_mountpoint *mountpoint;

        assert_ok(lamina_get(store, "base", &base));
        assert_string_equal(lamina_layer_chain_id(base), describe(store, "base").chain_id);
        assert_ok(lamina_create(store, "a", NULL,
                                OPTIONS(lamina_create_options, .parent_id = lamina_layer_id(base)), &first));
        assert_null(lamina_layer_chain_id(first));
        assert_ok(lamina_get_id(store, lamina_layer_id(first), &second));
        assert_int_equal(describe(store, "a").n_handles, 2);

        assert_fails(lamina_create(store, "a", NULL, NULL, NULL), -EEXIST, "\"a\"");
        assert_fails(lamina_create(store, "b", "", NULL, NULL), -ENOENT, "");
        assert_fails(lamina_remove(store, "a", OPTIONS(lamina_remove_options, .id = 1)), -ESTALE, "\"a\"");
        assert_fails(lamina_remove(store, "a", OPTIONS(lamina_remove_options, .flags = LAMINA_REMOVE_UNUSED)),
                     -EBUSY, "\"a\"");

        assert_ok(lamina_remove(store, "a", NULL));
        assert_ok(lamina_release(second));
        assert_fails(lamina_get(store, "a", &second), -ENOENT, "\"a\"");
        assert_ok(lamina_mount(first, NULL, &mountpoint));
        assert_ok(lamina_release(first));
        assert_true(has_base(lamina_mountpoint_path(mountpoint)));
        assert_ok(lamina_unmount(mountpoint, 0));
        assert_int_equal(scratch_status(store).n_layers, 1);
}

static void test_kinds_of_mount(void **state)
{
        const char *target = ((struct served *) *state)->scratch->directory;
        lamina_store *store = store_with_base(state);
        lamina_mountpoint *mountpoint;
        char place[128];
        struct statvfs fs;
        lamina_layer *layer;
        uint64_t id;
        int fd;

        assert_ok(lamina_create(store, "a", "base", NULL, &layer));
        assert_ok(lamina_mount(layer,
                               OPTIONS(lamina_mount_options, .flags = LAMINA_MOUNT_DETACHED |
                                                                      LAMINA_MOUNT_READ_ONLY |
                                                                      LAMINA_MOUNT_NOEXEC),
                               &mountpoint));
        assert_null(lamina_mountpoint_path(mountpoint));
        assert_int_equal(fstatvfs(lamina_mountpoint_fd(mountpoint), &fs), 0);
        assert_int_equal(fs.f_flag & (ST_RDONLY | ST_NOEXEC | ST_NOSUID), ST_RDONLY | ST_NOEXEC);
        assert_ok(lamina_unmount(mountpoint, 0));

        (void) snprintf(place, sizeof(place), "%s/place", target);
        assert_fails(lamina_mount(layer, OPTIONS(lamina_mount_options, .target = place), &mountpoint),
                     -ENOENT, place);
        assert_int_equal(mkdir(place, 0755), 0);
        assert_ok(lamina_mount(layer, OPTIONS(lamina_mount_options, .target = place), &mountpoint));
        assert_true(has_base(place));
        assert_ok(lamina_unmount(mountpoint, 0));
        assert_false(has_base(place));

        assert_ok(lamina_mount(layer, NULL, &mountpoint));
        id = lamina_mountpoint_id(mountpoint);
        fd = openat(lamina_mountpoint_fd(mountpoint), "etc/base", O_RDONLY | O_CLOEXEC);
        assert_fails(lamina_unmount(mountpoint, 0), -EBUSY, "in use");
        close(fd);
        assert_fails(lamina_unmount_id(store, id, 0), -ENOENT, "mount");
        assert_fails(lamina_unmount_lasting(store, lamina_layer_id(layer), NULL, 0), -EINVAL,
                     "running clients");
        assert_ok(lamina_unmount(mountpoint, LAMINA_UNMOUNT_KEEP));
        assert_int_equal(describe(store, "a").n_mounts, 1);
        assert_ok(lamina_unmount_id(store, id, 0));
        assert_int_equal(describe(store, "a").n_mounts, 0);
}

static void test_labels(void **state)
{
        const struct lamina_label first[] = { { "a", "1" }, { "b", "2" } };
        const struct lamina_label changes[] = {
                { "a", NULL }, { "c", "3" }, { "c", NULL }, { "b", NULL }, { "b", "é" }
        };
        lamina_store *store = ((struct served *) *state)->store;
        struct lamina_label *labels;
        uint64_t id;
        size_t n;

        assert_ok(lamina_create(store, "a", NULL,
                                OPTIONS(lamina_create_options, .labels = first, .n_labels = 2), NULL));
        id = describe(store, "a").id;
        assert_fails(lamina_set_labels(store, id, &(struct lamina_label){ "k", "\xff" }, 1, 0), -EINVAL,
                     "UTF-8");
        assert_ok(lamina_set_labels(store, id, changes, 5, 0));

        assert_ok(lamina_get_labels(store, id, &labels, &n));
        assert_int_equal(n, 1);
        assert_string_equal(labels[0].key, "b");
        assert_string_equal(labels[0].value, "é");
        free(labels);
}

static void test_an_image_flushes_its_layers(void **state)
{
        lamina_store *store = ((struct served *) *state)->store;
        int fd = tar_begin();
        lamina_layer *top;

        tar_add_file(fd, "a", "text");
        tar_end(fd);
        assert_ok(lamina_import(store, fd, OPTIONS(lamina_import_options, .flags = LAMINA_IMPORT_NO_SYNC),
                                &top));
        close(fd);

        assert_ok(lamina_image_create(store, top, NULL, 0, LAMINA_IMAGE_NO_SYNC, NULL));
        assert_true(describe(store, lamina_layer_chain_id(top)).flags & LAMINA_INFO_UNSYNCED);
        assert_ok(lamina_image_create(store, top, NULL, 0, 0, NULL));
        assert_false(describe(store, lamina_layer_chain_id(top)).flags & LAMINA_INFO_UNSYNCED);
        assert_ok(lamina_release(top));
}

static void test_images_and_snapshots(void **state)
{
        lamina_store *store = store_with_base(state);
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        uint64_t id, size, inodes;
        lamina_layer *layer;
        char *config;

        assert_ok(lamina_get(store, "base", &layer));
        assert_ok(lamina_image_create(store, layer, "{\"\xff\":1}", 7, 0, &id));
        assert_ok(lamina_image_config(store, id, &config, NULL));
        assert_string_equal(config, "{\"\xff\":1}");
        free(config);
        assert_ok(lamina_image_stat_id(store, id, &image));
        assert_ok(lamina_tag(store, image.digest, "named"));
        assert_int_equal(describe(store, "named").image_id, id);

        assert_ok(lamina_alias(store, "alias", NULL, lamina_layer_id(layer), NULL));
        assert_int_equal(describe(store, "alias").source_id, lamina_layer_id(layer));
        assert_ok(lamina_create(store, "a", "alias", NULL, &layer));
        assert_ok(lamina_usage(store, lamina_layer_id(layer), &size, &inodes));
        assert_in_range(inodes, 0, 1);
        assert_ok(lamina_seal(layer, "sealed", NULL));
        assert_int_equal(describe(store, "sealed").kind, LAMINA_KIND_COMMITTED);
}

static void test_directories(void **state)
{
        lamina_store *store = store_with_base(state);
        struct lamina_directories *found;
        lamina_layer *layer;

        assert_ok(lamina_create(store, "a", "base", NULL, &layer));
        assert_ok(lamina_layer_directories(layer, &found));
        assert_int_equal(found->n_lowers, 1);
        assert_true(has_base(found->lowers[0]));
        assert_int_equal(access(found->upper, W_OK), 0);
        assert_int_equal(access(found->work, W_OK), 0);
        assert_string_not_equal(found->upper, found->work);
        free(found);

        assert_ok(lamina_get(store, "base", &layer));
        assert_ok(lamina_layer_directories(layer, &found));
        assert_null(found->upper);
        assert_true(has_base(found->lowers[0]));
        free(found);
}

static void test_init_files_and_id_maps(void **state)
{
        const struct lamina_init_file hosts = { "etc/hosts", S_IFREG | 0640, "a\0\xff", 3 };
        const struct lamina_id_range uids = { 0, 5000, 100 }, gids = { 0, 7000, 100 };
        lamina_store *store = store_with_base(state);
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;
        struct stat st;

        assert_ok(lamina_create(store, "a", "base",
                                OPTIONS(lamina_create_options, .init_files = &hosts, .n_init_files = 1),
                                &layer));
        assert_ok(lamina_mount(layer,
                               OPTIONS(lamina_mount_options, .uid_map = &uids, .n_uid_map = 1,
                                       .gid_map = &gids, .n_gid_map = 1),
                               &mountpoint));
        assert_int_equal(fstatat(lamina_mountpoint_fd(mountpoint), hosts.path, &st, 0), 0);
        assert_int_equal(st.st_mode, hosts.mode);
        assert_int_equal(st.st_size, hosts.size);
        assert_int_equal(st.st_uid, uids.outside);
        assert_int_equal(st.st_gid, gids.outside);
        assert_ok(lamina_unmount(mountpoint, 0));
}

static int cancel_at_third_report(void *userdata, const struct lamina_progress *progress)
{
        return *progress->step && ++*(int *) userdata >= 3;
}

static void test_progress_cancels_a_stalled_import(void **state)
{
        lamina_store *store = ((struct served *) *state)->store;
        int n_reports = 0, stalled[2];

        assert_int_equal(pipe2(stalled, O_CLOEXEC), 0);
        assert_fails(lamina_import(store, stalled[0],
                                   OPTIONS(lamina_import_options, .progress = cancel_at_third_report,
                                           .userdata = &n_reports),
                                   NULL),
                     -ECANCELED, "cancel");
        close(stalled[0]);
        close(stalled[1]);
        assert_fails(lamina_import(store, stalled[0], NULL, NULL), -EBADF, "");
        assert_int_equal(scratch_status(store).n_layers, 0);
}

static void run_cycles(void *store, unsigned index)
{
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;
        char name[32];

        (void) snprintf(name, sizeof(name), "job-%u", index);
        for (unsigned i = 0; i < load_size(3, 1); i++) {
                assert_ok(lamina_create(store, name, "base", NULL, &layer));
                assert_fails(lamina_create(store, name, "base", NULL, NULL), -EEXIST, name);
                assert_ok(lamina_mount(layer, NULL, &mountpoint));
                assert_true(has_base(lamina_mountpoint_path(mountpoint)));
                assert_ok(lamina_unmount(mountpoint, 0));
                assert_ok(lamina_release(layer));
                assert_ok(lamina_remove(store, name, NULL));
        }
}

/* More than a connection has calls in flight. */
static void test_many_threads_share_a_store(void **state)
{
        lamina_store *store = store_with_base(state);

        run_threads(150, run_cycles, store);
        assert_int_equal(scratch_status(store).n_layers, 1);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                both_paths_test(test_a_held_layer_outlives_its_name),
                both_paths_test(test_kinds_of_mount),
                both_paths_test(test_labels),
                both_paths_test(test_an_image_flushes_its_layers),
                both_paths_test(test_images_and_snapshots),
                both_paths_test(test_directories),
                both_paths_test(test_init_files_and_id_maps),
                both_paths_test(test_progress_cancels_a_stalled_import),
                both_paths_test(test_many_threads_share_a_store),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
