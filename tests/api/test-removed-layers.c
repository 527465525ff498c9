/* SPDX-License-Identifier: Apache-2.0 */
/* A writable layer that was removed, and then mounted through a handle, lasts as long as the mount. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "support/layers.h"

static void rebuild(struct scratch *scratch)
{
        assert_int_equal(unlink(scratch_status(scratch->store).segment), 0);
        scratch_reopen(scratch);
}

static void assert_sound(lamina_store *store)
{
        struct lamina_check_result result = { .struct_size = sizeof(result) };

        assert_ok(lamina_check(store, NULL, &result));
        assert_int_equal(result.n_problems, 0);
}

static void assert_file_exists(const char *directory, const char *name)
{
        char path[256];

        (void) snprintf(path, sizeof(path), "%s/%s", directory, name);
        assert_int_equal(access(path, F_OK), 0);
}

static void mount_removed(struct scratch *scratch, uint64_t create_flags, uint64_t mount_flags)
{
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;
        char path[200];
        uint64_t id;

        scratch_import(scratch->store, "base", NULL);
        assert_ok(layer_create(scratch->store, "web", "base", create_flags, &layer));
        layer_write(layer, "data", "precious");
        id = lamina_layer_id(layer);
        assert_ok(lamina_remove(scratch->store, "web", NULL));
        assert_ok(lamina_remove(scratch->store, "base", NULL));

        mountpoint = layer_mount(layer, mount_flags);
        (void) snprintf(path, sizeof(path), "%s", lamina_mountpoint_path(mountpoint));
        assert_ok(lamina_unmount(mountpoint, LAMINA_UNMOUNT_KEEP));
        assert_ok(lamina_release(layer));
        assert_sound(scratch->store);

        rebuild(scratch);
        assert_sound(scratch->store);
        assert_file_exists(path, "data");
        assert_file_exists(path, "etc/base");
        assert_false(layer_exists(scratch->store, "web"));

        assert_ok(lamina_unmount_lasting(scratch->store, id, NULL, 0));
        assert_store_empty(scratch);
        rebuild(scratch);
        assert_store_empty(scratch);
}

static void test_lasting_mount(void **state)
{
        mount_removed(*state, 0, LAMINA_MOUNT_PERSIST);
}

static void test_mount_that_is_made_lasting(void **state)
{
        mount_removed(*state, 0, 0);
}

static void test_volatile_layer(void **state)
{
        mount_removed(*state, LAMINA_CREATE_VOLATILE, LAMINA_MOUNT_PERSIST);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_lasting_mount),
                scratch_test(test_mount_that_is_made_lasting),
                scratch_test(test_volatile_layer),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
