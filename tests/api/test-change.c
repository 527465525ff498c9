/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Diff, commit and export where only the library reaches: init layers, sealed layers, callbacks, tall
 * stacks.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/scratch.h"
#include "support/tar.h"

#define LISTING_SIZE 256

static int append_change(void *listing, const struct lamina_change *change)
{
        const size_t used = strlen(listing);

        (void) snprintf((char *) listing + used, LISTING_SIZE - used, "%c %s;", (int) change->kind,
                        change->path);
        return 0;
}

static void assert_diff(lamina_layer *layer, const char *expected)
{
        char listing[LISTING_SIZE] = "";

        assert_ok(lamina_diff(layer, NULL, append_change, listing));
        assert_string_equal(listing, expected);
}

static void write_in(lamina_layer *layer, const char *path)
{
        lamina_mountpoint *mountpoint;
        int fd;

        assert_ok(lamina_mount(layer, NULL, &mountpoint));
        fd = openat(lamina_mountpoint_fd(mountpoint), path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
        assert_int_equal(write(fd, "text", 4), 4);
        close(fd);
        assert_ok(lamina_unmount(mountpoint, 0));
}

static lamina_layer *create_written(lamina_store *store, const char *name, const char *parent,
                                    const char *path)
{
        lamina_layer *layer;

        assert_ok(lamina_create(store, name, parent, NULL, &layer));
        write_in(layer, path);
        return layer;
}

static void test_init_layer_stays_out(void **state)
{
        lamina_store *store = ((struct scratch *) *state)->store;
        const struct lamina_init_file hosts = { "etc/hosts", S_IFREG | 0644, "hosts", 5 };
        const struct lamina_create_options options = { .struct_size = sizeof(options),
                                                       .init_files = &hosts,
                                                       .n_init_files = 1 };
        const struct lamina_commit_options flatten = { .struct_size = sizeof(flatten),
                                                       .flags = LAMINA_COMMIT_FLATTEN };
        lamina_layer *layer, *committed;

        scratch_import(store, "base", NULL);
        assert_ok(lamina_create(store, "work", "base", &options, &layer));
        assert_diff(layer, "");

        write_in(layer, "etc/new");
        assert_ok(lamina_commit(layer, NULL, &committed, NULL));
        assert_diff(committed, "C /etc;A /etc/new;");
        assert_ok(lamina_commit(layer, &flatten, &committed, NULL));
        assert_diff(committed, "A /etc;A /etc/base;A /etc/new;");
}

static void test_sealed_layers(void **state)
{
        lamina_store *store = ((struct scratch *) *state)->store;
        const struct lamina_commit_options squash = { .struct_size = sizeof(squash), .squash_onto = "base" };
        const struct lamina_import_options on_base = { .struct_size = sizeof(on_base), .parent = "base" };
        lamina_layer *sealed, *upper, *imported, *committed;
        const int fd = memfd_create("tar", MFD_CLOEXEC);

        scratch_import(store, "base", NULL);
        sealed = create_written(store, "work", "base", "one");
        assert_ok(lamina_seal(sealed, "sealed", NULL));

        assert_ok(lamina_export_layer(sealed, fd, NULL));
        assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
        assert_ok(lamina_import(store, fd, &on_base, &imported));
        assert_diff(imported, "A /one;");
        close(fd);

        upper = create_written(store, "upper", "sealed", "two");
        assert_fails(lamina_commit(upper, NULL, NULL, NULL), -EINVAL, "no ChainID");
        assert_ok(lamina_commit(upper, &squash, &committed, NULL));
        assert_diff(committed, "A /one;A /two;");
}

static void test_commit_after_the_image_is_removed(void **state)
{
        lamina_store *store = ((struct scratch *) *state)->store;
        const struct lamina_commit_options options = { .struct_size = sizeof(options), .tag = "next" };
        lamina_layer *layer, *committed;

        scratch_import(store, "base", NULL);
        layer = create_written(store, "work", "base", "etc/base");
        assert_ok(lamina_remove(store, "base", NULL));
        assert_ok(lamina_commit(layer, &options, &committed, NULL));
        assert_diff(committed, "C /etc;C /etc/base;");
}

static int cancel_progress(void *userdata, const struct lamina_progress *progress)
{
        (void) userdata;
        (void) progress;
        return 1;
}

static int cancel_change(void *userdata, const struct lamina_change *change)
{
        (void) userdata;
        (void) change;
        return 1;
}

static void test_cancelling_leaves_nothing(void **state)
{
        lamina_store *store = ((struct scratch *) *state)->store;
        const struct lamina_commit_options commit = { .struct_size = sizeof(commit),
                                                      .tag = "t",
                                                      .progress = cancel_progress };
        const struct lamina_export_layer_options export = { .struct_size = sizeof(export),
                                                            .progress = cancel_progress };
        lamina_layer *layer = create_written(store, "work", NULL, "f");

        assert_fails(lamina_diff(layer, NULL, cancel_change, NULL), -ECANCELED, "cannot diff \"work\"");
        assert_fails(lamina_export_layer(layer, -1, &export), -ECANCELED, "cannot export \"work\"");
        assert_fails(lamina_export_layer(layer, -1, NULL), -EBADF, "cannot write");
        assert_fails(lamina_commit(layer, &commit, NULL, NULL), -ECANCELED, "cannot commit \"work\"");
        assert_int_equal(scratch_status(store).n_layers, 1);
}

static int import_file(lamina_store *store, const char *path, const struct lamina_import_options *options,
                       lamina_layer **ret)
{
        const int fd = tar_begin();
        int r;

        tar_add_file(fd, path, "text");
        tar_end(fd);
        r = lamina_import(store, fd, options, ret);
        close(fd);
        return r;
}

static void test_wrong_digest(void **state)
{
        lamina_store *store = ((struct scratch *) *state)->store;
        const struct lamina_import_options options = {
                .struct_size = sizeof(options),
                .diff_id = "sha256:0000000000000000000000000000000000000000000000000000000000000000",
        };

        assert_fails(import_file(store, "f", &options, NULL), -EBADMSG, options.diff_id);
        assert_int_equal(scratch_status(store).n_layers, 0);
}

static void test_tallest_stack_under_a_long_path(void **state)
{
        struct lamina_import_options options = { .struct_size = sizeof(options),
                                                 .flags = LAMINA_IMPORT_NO_SYNC };
        const struct lamina_commit_options flatten = { .struct_size = sizeof(flatten),
                                                       .flags = LAMINA_COMMIT_FLATTEN };
        lamina_layer *layer = NULL, *flat;
        lamina_mountpoint *mountpoint;
        lamina_store *store;
        char path[512];

        (void) snprintf(path, sizeof(path), "%s/%0250d", ((struct scratch *) *state)->directory, 0);
        assert_ok(lamina_store_open(path, NULL, &store));
        for (int i = 0; i < LAMINA_DEPTH_MAX; i++) {
                (void) snprintf(path, sizeof(path), "d/%d", i);
                assert_ok(import_file(store, path, &options, &layer));
                options.parent = lamina_layer_chain_id(layer);
        }
        assert_fails(import_file(store, "more", &options, NULL), -E2BIG, "at most 500");

        assert_ok(lamina_commit(layer, &flatten, &flat, NULL));
        for (int i = 0; i < 2; i++) {
                assert_ok(lamina_mount(i == 0 ? layer : flat, NULL, &mountpoint));
                assert_int_equal(faccessat(lamina_mountpoint_fd(mountpoint), "d/0", F_OK, 0), 0);
                assert_int_equal(faccessat(lamina_mountpoint_fd(mountpoint), "d/499", F_OK, 0), 0);
                assert_ok(lamina_unmount(mountpoint, 0));
        }
        lamina_store_close(store);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_init_layer_stays_out),
                scratch_test(test_sealed_layers),
                scratch_test(test_commit_after_the_image_is_removed),
                scratch_test(test_cancelling_leaves_nothing),
                scratch_test(test_wrong_digest),
                scratch_test(test_tallest_stack_under_a_long_path),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
