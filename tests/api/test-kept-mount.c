/* SPDX-License-Identifier: Apache-2.0 */
/* The mount of a metadata image that a process keeps between the overlays that it makes. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/layers.h"

/* The descriptor, or -1. */
static int find_kept(void)
{
        for (int fd = 0; fd < 256; fd++) {
                struct statfs st;

                if (fstatfs(fd, &st) == 0 && (uint32_t) st.f_type == EROFS_SUPER_MAGIC_V1)
                        return fd;
        }
        return -1;
}

static void cycle(lamina_store *store)
{
        lamina_layer *layer;

        assert_ok(
                layer_create(store, "job", "top", LAMINA_CREATE_VOLATILE | LAMINA_CREATE_EPHEMERAL, &layer));
        assert_layer_has(layer, "etc/base", "base");
        assert_ok(lamina_release(layer));
}

static lamina_store *start_keeping(void **state)
{
        lamina_store *store = ((struct scratch *) *state)->store;
        uint64_t form;

        assert_ok(lamina_get_setting(store, "layer-form", &form));
        if (form != LAMINA_FORM_SHARED)
                skip();

        scratch_import(store, "base", NULL);
        scratch_import(store, "top", "base");
        cycle(store);
        assert_int_equal(find_kept(), -1);

        /* On a loaded machine, two in a row may be a second apart. */
        for (unsigned i = 0; i < 20 && find_kept() < 0; i++)
                cycle(store);
        assert_true(find_kept() >= 0);
        return store;
}

static void test_it_goes_with_its_layer(void **state)
{
        assert_ok(lamina_remove(start_keeping(state), "top", NULL));
        assert_int_equal(find_kept(), -1);
}

static void test_it_goes_at_a_drain(void **state)
{
        assert_ok(lamina_store_drain(start_keeping(state)));
        assert_int_equal(find_kept(), -1);
}

static void test_it_goes_when_idle(void **state)
{
        lamina_store *store = start_keeping(state);

        usleep(1100000);
        assert_ok(layer_create(store, "other", NULL, LAMINA_CREATE_VOLATILE, NULL));
        assert_ok(lamina_remove(store, "other", NULL));
        assert_int_equal(find_kept(), -1);
}

static void test_a_child_does_not_keep_it(void **state)
{
        pid_t child;
        int status;

        start_keeping(state);
        child = fork();
        if (child == 0)
                _exit(find_kept() >= 0);
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
}

static void test_a_deleted_image_is_not_used_again(void **state)
{
        struct scratch *scratch = *state;
        lamina_store *store = start_keeping(state);
        char path[PATH_MAX];

        (void) snprintf(path, sizeof(path), "%s/layers/%" PRIx64 "/shared/flattened.erofs", scratch->root,
                        layer_stat(store, "top").id);
        assert_int_equal(unlink(path), 0);
        cycle(store);
        assert_int_equal(access(path, F_OK), 0);
}

static void test_an_id_map_does_not_reach_other_mounts(void **state)
{
        const struct lamina_id_range range = { 0, 100000, 65536 };
        const struct lamina_mount_options mapped = { .struct_size = sizeof(mapped),
                                                     .uid_map = &range,
                                                     .n_uid_map = 1,
                                                     .gid_map = &range,
                                                     .n_gid_map = 1 };
        lamina_store *store = start_keeping(state);
        lamina_layer *layer;

        assert_ok(layer_create(store, "job", "top", LAMINA_CREATE_VOLATILE, &layer));
        for (unsigned i = 0; i < 4; i++) {
                lamina_mountpoint *mountpoint;
                struct stat st;

                assert_ok(lamina_mount(layer, i % 2 == 0 ? &mapped : NULL, &mountpoint));
                assert_int_equal(fstatat(lamina_mountpoint_fd(mountpoint), "etc/base", &st, 0), 0);
                assert_int_equal(st.st_uid, i % 2 == 0 ? 100000 : 0);
                assert_ok(lamina_unmount(mountpoint, 0));
        }
        assert_ok(lamina_release(layer));
}

static void test_it_serves_another_namespace(void **state)
{
        lamina_store *store = start_keeping(state);

        assert_int_equal(unshare(CLONE_NEWNS), 0);
        cycle(store);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_it_goes_with_its_layer),
                scratch_test(test_it_goes_at_a_drain),
                scratch_test(test_it_goes_when_idle),
                scratch_test(test_a_child_does_not_keep_it),
                scratch_test(test_a_deleted_image_is_not_used_again),
                scratch_test(test_an_id_map_does_not_reach_other_mounts),
                scratch_test(test_it_serves_another_namespace),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
