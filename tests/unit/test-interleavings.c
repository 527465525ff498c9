/* SPDX-License-Identifier: Apache-2.0 */
/* One client is stopped at a chosen moment, and others act meanwhile. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "core/entry.h"
#include "core/reap.h"
#include "shm/client.h"
#include "shm/wait.h"
#include "support/layers.h"
#include "support/stops.h"

static void stop_with_mounts(void *userdata, unsigned index)
{
        lamina_layer *layer;

        (void) index;
        assert_ok(lamina_get(scratch_open(userdata), "job", &layer));
        for (unsigned i = 0; i < 100; i++)
                layer_mount(layer, 0);
        (void) raise(SIGSTOP);
}

static void stop_as_owner(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);
        slot_id id = layer_stat(store, "job").id;

        (void) index;
        assert_ok(entry_begin(store, id, OPERATION_UPDATE));
        (void) raise(SIGSTOP);
        entry_end(store, id);
        lamina_store_close(store);
}

static void test_upkeep_does_not_wait_for_a_stopped_owner(void **state)
{
        struct scratch *scratch = *state;
        pid_t mounter, owner;
        uint64_t waited;

        assert_ok(lamina_create(scratch->store, "job", NULL, NULL, NULL));
        mounter = child_start_stopped(stop_with_mounts, scratch);
        owner = child_start_stopped(stop_as_owner, scratch);
        child_kill(mounter);

        scratch_reopen(scratch);
        waited = client_total(scratch->store->segment, COUNTER_WAIT_USEC);
        assert_int_equal(count_mounts_under(scratch->root), 1);
        child_finish(owner);

        /* A single slice for each mount would be twice this. */
        assert_in_range(waited, 0, 50 * WAIT_SLICE_USEC);

        scratch_reopen(scratch);
        assert_int_equal(count_mounts_under(scratch->root), 0);
}

static void stop_in_a_sweep(void *userdata, unsigned index)
{
        (void) index;
        stop_at_point("slot-adopted");
        lamina_store_close(scratch_open(userdata));
}

static void test_a_late_sweep_does_not_cancel_a_new_request(void **state)
{
        struct scratch *scratch = *state;
        slot_id one, other;
        pid_t sweeper;

        needs_crash_points();
        assert_ok(entry_reserve(scratch->store, OPERATION_CREATE, &one));
        assert_ok(entry_reserve(scratch->store, OPERATION_CREATE, &other));
        assert_true(slot_id_index(one) < slot_id_index(other));

        reap_later(scratch->store, other);
        sweeper = child_start_stopped(stop_in_a_sweep, scratch);
        assert_ok(lamina_store_reap(scratch->store));

        /* The stopped sweep is past this slot. */
        reap_later(scratch->store, one);
        child_finish(sweeper);
        assert_store_empty(scratch);
}

static void stop_in_a_removal(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);
        struct lamina_remove_options options = { .struct_size = sizeof(options) };
        struct entry tag;

        (void) index;
        assert_ok(entry_find(store, SPACE_NAME, NULL, "old", &tag));
        options.id = tag.record.parent;

        stop_at_point("slot-let-go");
        assert_ok(lamina_remove(store, NULL, &options));
        lamina_store_close(store);
}

static void test_a_tag_that_moves_does_not_save_a_removed_image(void **state)
{
        struct scratch *scratch = *state;
        pid_t remover;

        needs_crash_points();
        scratch_import(scratch->store, "old", NULL);
        scratch_import(scratch->store, "new", NULL);

        remover = child_start_stopped(stop_in_a_removal, scratch);
        assert_ok(lamina_tag(scratch->store, "new", "old"));
        child_finish(remover);

        assert_int_equal(scratch_status(scratch->store).n_images, 1);
        assert_int_equal(layer_stat(scratch->store, "old").id, layer_stat(scratch->store, "new").id);
}

static void stop_in_destroying(void *userdata, unsigned index)
{
        (void) index;
        stop_at_point("mount-detached");
        assert_ok(lamina_store_destroy(((struct scratch *) userdata)->root));
}

static void stop_with_an_ephemeral_layer(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);
        lamina_layer *layer;

        (void) index;
        assert_ok(layer_create(store, "held", NULL, LAMINA_CREATE_EPHEMERAL, &layer));
        (void) raise(SIGSTOP);
        lamina_store_close(store);
}

static bool has_open(pid_t pid, const struct stat *file)
{
        for (int fd = 0; fd < 64; fd++) {
                char path[64];
                struct stat st;

                (void) snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, fd);
                if (stat(path, &st) == 0 && st.st_dev == file->st_dev && st.st_ino == file->st_ino)
                        return true;
        }
        return false;
}

static void open_during_destruction(struct scratch *scratch)
{
        pid_t destroyer, opener;
        lamina_layer *layer;
        struct stat lock;

        needs_crash_points();
        assert_ok(lamina_create(scratch->store, "job", NULL, NULL, &layer));
        assert_ok(lamina_unmount(layer_mount(layer, 0), LAMINA_UNMOUNT_KEEP));
        assert_int_equal(fstat(scratch->store->lock_fd, &lock), 0);
        lamina_store_close(TAKE_PTR(scratch->store));

        destroyer = child_start_stopped(stop_in_destroying, scratch);
        opener = child_start(stop_with_an_ephemeral_layer, scratch, 0);
        while (!has_open(opener, &lock))
                usleep(1000);
        child_finish(destroyer);
        child_await_stop(opener);

        scratch->store = scratch_open(scratch);
        assert_int_equal(scratch_status(scratch->store).n_clients, 2);
        assert_true(layer_exists(scratch->store, "held"));
        child_finish(opener);
}

static void test_opening_a_store_that_goes_with_its_directory(void **state)
{
        open_during_destruction(*state);
}

static void test_opening_a_store_that_leaves_its_directory(void **state)
{
        struct scratch *scratch = *state;

        assert_int_equal(mkdirat(scratch->store->root_fd, "lost+found", 0700), 0);
        open_during_destruction(scratch);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_upkeep_does_not_wait_for_a_stopped_owner),
                scratch_test(test_a_late_sweep_does_not_cancel_a_new_request),
                scratch_test(test_a_tag_that_moves_does_not_save_a_removed_image),
                scratch_test(test_opening_a_store_that_goes_with_its_directory),
                scratch_test(test_opening_a_store_that_leaves_its_directory),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
