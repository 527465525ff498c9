/* SPDX-License-Identifier: Apache-2.0 */
/* What only a caller of lamina_load() and lamina_save() sees: descriptors, flags and callbacks. */
/* ctest-labels: threads */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/scratch.h"

struct watcher {
        unsigned cancel_at; /* 0 for never */
        unsigned n_reports, n_loaded;
        uint64_t image_id;
};

static int on_progress(void *userdata, const struct lamina_progress *progress)
{
        struct watcher *watcher = userdata;

        (void) progress;
        return ++watcher->n_reports == watcher->cancel_at;
}

static void on_loaded(void *userdata, const struct lamina_loaded *loaded)
{
        struct watcher *watcher = userdata;

        assert_string_equal(loaded->tags[0], "top");
        assert_null(loaded->tags[1]);
        watcher->image_id = loaded->image_id;
        watcher->n_loaded++;
}

/* Returns a file with an image of three layers after `skip` other bytes, and leaves the store empty. */
static int make_archive(lamina_store *store, off_t skip)
{
        static const char *const tags[] = { "base", "middle", "top" };
        int fd = memfd_create("archive", MFD_CLOEXEC);

        for (size_t i = 0; i < 3; i++)
                scratch_import(store, tags[i], i > 0 ? tags[i - 1] : NULL);

        assert_int_equal(lseek(fd, skip, SEEK_SET), skip);
        assert_ok(lamina_save(store, (const char *const[]){ "top", NULL }, fd, NULL));

        for (size_t i = 0; i < 3; i++)
                assert_ok(lamina_remove(store, tags[i], NULL));
        return fd;
}

static void test_cancel_at_every_report(void **state)
{
        lamina_store *store = ((struct scratch *) *state)->store;
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        struct watcher watcher;
        const struct lamina_load_options options = {
                .struct_size = sizeof(options),
                .loaded = on_loaded,
                .progress = on_progress,
                .userdata = &watcher,
        };
        int fd = make_archive(store, 1234), r;

        for (unsigned n = 1;; n++) {
                watcher = (struct watcher){ .cancel_at = n };
                assert_int_equal(lseek(fd, 1234, SEEK_SET), 1234);
                r = lamina_load(store, fd, &options);
                if (watcher.n_reports < n)
                        break;

                assert_int_equal(r, -ECANCELED);
                assert_int_equal(watcher.n_loaded, 0);
                assert_int_equal(scratch_status(store).n_layers, 0);
        }

        assert_ok(r);
        assert_true(watcher.n_reports > 5);
        assert_int_equal(watcher.n_loaded, 1);
        assert_ok(lamina_image_stat(store, "top", &image));
        assert_int_equal(image.id, watcher.image_id);
        close(fd);
}

static void test_links_stay_inside_a_directory(void **state)
{
        const struct scratch *scratch = *state;
        struct lamina_load_options options = { .struct_size = sizeof(options) };
        int top = open(scratch->directory, O_DIRECTORY | O_CLOEXEC), image, outside;

        assert_ok(mkdirat(top, "image", 0700));
        image = openat(top, "image", O_DIRECTORY | O_CLOEXEC);
        outside = openat(top, "outside", O_CREAT | O_WRONLY | O_CLOEXEC, 0600);
        assert_ok(dprintf(outside, "[]"));
        assert_ok(symlinkat("../outside", image, "manifest.json"));

        assert_fails(lamina_load(scratch->store, image, &options), -EXDEV, "leads out of the directory");
        options.flags = LAMINA_LOAD_FOLLOW_LINKS;
        assert_fails(lamina_load(scratch->store, image, &options), -EBADMSG, "lists no image");
        close(outside);
        close(image);
        close(top);
}

static void test_wrong_arguments(void **state)
{
        lamina_store *store = ((struct scratch *) *state)->store;
        const struct lamina_load_options load = { .struct_size = sizeof(load), .flags = UINT64_C(1) << 40 };
        const struct lamina_save_options save = { .struct_size = sizeof(save),
                                                  .flags = LAMINA_SAVE_GZIP | LAMINA_SAVE_ZSTD };
        const struct lamina_pull_options pull = { sizeof(pull), .flags = LAMINA_PULL_EPHEMERAL };

        scratch_import(store, "base", NULL);
        assert_fails(lamina_load(store, -1, &load), -EINVAL, "unknown flags");
        assert_fails(lamina_load(store, -1, NULL), -EBADF, "input");
        assert_fails(lamina_save(store, NULL, -1, NULL), -EINVAL, "0 refs");
        assert_fails(lamina_save(store, (const char *const[]){ "base", NULL }, -1, &save), -EINVAL, "two");
        assert_fails(lamina_save(store, (const char *const[]){ "base", NULL }, -1, NULL), -EBADF, "output");
        assert_fails(lamina_pull(store, NULL, NULL, NULL), -EINVAL, "not a valid image name");
        assert_fails(lamina_pull(store, "localhost:1/app", &pull, NULL), -EINVAL, "ephemeral");
        assert_fails(lamina_push(store, "absent", NULL, NULL, NULL), -ENOENT, "absent");
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_cancel_at_every_report),
                scratch_test(test_links_stay_inside_a_directory),
                scratch_test(test_wrong_arguments),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
