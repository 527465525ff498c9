/* SPDX-License-Identifier: Apache-2.0 */
/* Mounts that live on out of sight: under another mount, or in an open file. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/layers.h"
#include "support/workers.h"

/* Creates the layer too. All share one target, whose name the kernel's table has to escape. */
static lamina_mountpoint *mount_on_top(const struct scratch *scratch, lamina_store *store, const char *name,
                                       uint64_t flags)
{
        char target[128];
        const struct lamina_mount_options options = { .struct_size = sizeof(options),
                                                      .flags = flags,
                                                      .target = target };
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;

        (void) snprintf(target, sizeof(target), "%s/the target", scratch->directory);
        assert_true(mkdir(target, 0700) == 0 || errno == EEXIST);
        assert_ok(lamina_create(store, name, NULL, NULL, &layer));
        assert_ok(lamina_mount(layer, &options, &mountpoint));
        assert_ok(lamina_release(layer));
        return mountpoint;
}

static void test_a_covered_mount_is_kept_until_it_is_uncovered(void **state)
{
        struct scratch *scratch = *state;
        lamina_mountpoint *below = mount_on_top(scratch, scratch->store, "below", 0);
        lamina_mountpoint *above = mount_on_top(scratch, scratch->store, "above", 0);

        assert_fails(lamina_unmount(below, 0), -EBUSY, "another mount covers");
        assert_fails(lamina_unmount(below, LAMINA_UNMOUNT_LAZY), -EBUSY, "another mount covers");
        assert_ok(lamina_unmount(above, 0));
        assert_fails(lamina_remove(scratch->store, "below", NULL), -EBUSY, "mounted at");
        assert_ok(lamina_unmount(below, 0));
        assert_int_equal(count_mounts_under(scratch->directory), 0);
}

static void stop_with_a_stack(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);

        (void) index;
        mount_on_top(userdata, store, "bottom", 0);
        mount_on_top(userdata, store, "middle", 0);
        (void) raise(SIGSTOP);
}

/* Returns a mount that covers two of a dead client. */
static lamina_mountpoint *cover_dead_mounts(struct scratch *scratch, uint64_t flags)
{
        pid_t pid = child_start(stop_with_a_stack, scratch, 0);
        lamina_mountpoint *top;

        child_await_stop(pid);
        top = mount_on_top(scratch, scratch->store, "top", flags);
        child_kill(pid);
        return top;
}

static void test_dead_mounts_go_once_they_are_uncovered(void **state)
{
        struct scratch *scratch = *state;
        lamina_mountpoint *top = cover_dead_mounts(scratch, 0);

        assert_ok(lamina_store_reap(scratch->store));
        assert_ok(lamina_store_reap(scratch->store));
        assert_fails(lamina_remove(scratch->store, "bottom", NULL), -EBUSY, "another mount covers");

        assert_ok(lamina_unmount(top, 0));
        assert_ok(lamina_store_reap(scratch->store));
        assert_int_equal(count_mounts_under(scratch->directory), 0);
}

static void test_destroying_takes_a_stack_apart(void **state)
{
        struct scratch *scratch = *state;

        mount_on_top(scratch, scratch->store, "first", LAMINA_MOUNT_PERSIST);
        cover_dead_mounts(scratch, LAMINA_MOUNT_PERSIST);
        lamina_store_close(scratch->store);
        scratch->store = NULL;

        assert_ok(lamina_store_destroy(scratch->root));
        assert_int_equal(count_mounts_under(scratch->directory), 0);
}

static void test_destroying_frees_a_layer_in_memory(void **state)
{
        const struct lamina_create_options options = { .struct_size = sizeof(options),
                                                       .flags = LAMINA_CREATE_MEMORY };
        struct scratch *scratch = *state;

        assert_ok(lamina_create(scratch->store, "work", NULL, &options, NULL));
        lamina_store_close(scratch->store);
        scratch->store = NULL;

        assert_ok(lamina_store_destroy(scratch->root));
        assert_int_equal(access(scratch->root, F_OK), -1);
}

static void test_a_layer_with_an_open_file_is_not_sealed(void **state)
{
        struct scratch *scratch = *state;
        struct lamina_status status = scratch_status(scratch->store);
        struct lamina_directories *directories;
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;
        int fd;

        /* That an engine had it first does not make a later mount the engine's. */
        assert_ok(lamina_create(scratch->store, "work", NULL, NULL, &layer));
        assert_ok(lamina_layer_directories(layer, &directories));
        free(directories);

        mountpoint = layer_mount(layer, 0);
        fd = openat(lamina_mountpoint_fd(mountpoint), "file", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        assert_true(fd >= 0);
        assert_ok(lamina_unmount(mountpoint, LAMINA_UNMOUNT_LAZY));
        assert_fails(lamina_seal(layer, "done", NULL), -EBUSY, "still in use");

        assert_int_equal(unlink(status.segment), 0);
        scratch_reopen(scratch);
        assert_ok(lamina_get(scratch->store, "work", &layer));
        assert_fails(lamina_seal(layer, "done", NULL), -EBUSY, "still in use");

        close(fd);
        assert_ok(lamina_seal(layer, "done", NULL));
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_a_covered_mount_is_kept_until_it_is_uncovered),
                scratch_test(test_dead_mounts_go_once_they_are_uncovered),
                scratch_test(test_destroying_takes_a_stack_apart),
                scratch_test(test_destroying_frees_a_layer_in_memory),
                scratch_test(test_a_layer_with_an_open_file_is_not_sealed),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
