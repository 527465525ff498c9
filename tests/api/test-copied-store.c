/* SPDX-License-Identifier: Apache-2.0 */
/* A store that is copied while a program uses it. */
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/layers.h"
#include "support/workers.h"

static void copy_tree(const char *from, const char *to)
{
        const char *const words[] = { "cp", "-a", from, to, NULL };
        pid_t pid;

        assert_int_equal(posix_spawnp(&pid, words[0], NULL, NULL, (char *const *) words, environ), 0);
        child_join(pid);
}

/* In the copy, the mount's record has no holder, as if the program had died, and names the same target. */
static void test_looking_at_a_copy_ends_no_programs_mount(void **state)
{
        struct scratch *scratch = *state;
        char target[128], copy_root[128], file[160];
        const struct lamina_mount_options options = { .struct_size = sizeof(options), .target = target };
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;
        lamina_store *copy;

        (void) snprintf(target, sizeof(target), "%s/target", scratch->directory);
        (void) snprintf(copy_root, sizeof(copy_root), "%s/copy", scratch->directory);
        (void) snprintf(file, sizeof(file), "%s/etc/base", target);
        assert_int_equal(mkdir(target, 0700), 0);
        scratch_import(scratch->store, "base", NULL);
        assert_ok(layer_create(scratch->store, "web", "base", 0, &layer));
        assert_ok(lamina_mount(layer, &options, &mountpoint));

        copy_tree(scratch->root, copy_root);
        assert_ok(lamina_store_open(copy_root, NULL, &copy));
        assert_true(layer_exists(copy, "web"));
        assert_int_equal(scratch_status(copy).n_mounts, 0);
        lamina_store_close(copy);

        assert_int_equal(access(file, F_OK), 0);
        assert_ok(lamina_store_destroy(copy_root));
        assert_int_equal(scratch_status(scratch->store).n_mounts, 1);
        assert_ok(lamina_unmount(mountpoint, 0));
        assert_ok(lamina_release(layer));
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_looking_at_a_copy_ends_no_programs_mount),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
