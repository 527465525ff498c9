/* SPDX-License-Identifier: Apache-2.0 */
/* A stopped client delays only work on its own layer. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/entry.h"
#include "shm/client.h"
#include "shm/slot-word.h"
#include "shm/wait.h"
#include "support/layers.h"
#include "support/stops.h"

#define IMPATIENT_USEC (50 * USEC_PER_MSEC)

/* Makes an unrelated layer, with the slot of `old` as the allocator's first choice. Returns its id. */
static slot_id use_unrelated_layer(struct scratch *scratch, slot_id old, lamina_layer **ret)
{
        scratch->store->segment->recycled_slots[N_RECYCLED - 1] = slot_id_index(old);
        assert_ok(layer_create(scratch->store, "unrelated", NULL, LAMINA_CREATE_EPHEMERAL, ret));
        return lamina_layer_id(*ret);
}

static void stop_in_collecting(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);

        (void) index;
        stop_at_point("slot-doomed");
        assert_ok(entry_change_flags(store, layer_stat(store, "job").id, 0, SLOT_PINNED));
        lamina_store_close(store);
}

static void get_too_late(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);
        lamina_layer *layer;

        (void) index;
        stop_at_point("slot-locked");
        assert_fails(lamina_get(store, "job", &layer), -ENOENT, "job");
        lamina_store_close(store);
}

/* Leaves a getter stopped on its way to the mutex of a slot that is free. */
static pid_t strand_getter(struct scratch *scratch, slot_id *ret_id)
{
        pid_t collector, getter;

        needs_crash_points();
        lamina_store_close(scratch->store);
        scratch->store = scratch_open_impatient(scratch, IMPATIENT_USEC);
        assert_ok(lamina_create(scratch->store, "job", NULL, NULL, NULL));
        *ret_id = layer_stat(scratch->store, "job").id;

        collector = child_start_stopped(stop_in_collecting, scratch);
        getter = child_start(get_too_late, scratch, 0);
        assert_true(child_await_waiting(scratch->store, getter));
        assert_int_equal(kill(getter, SIGSTOP), 0);
        child_await_stop(getter);
        child_finish(collector);
        return getter;
}

static void let_it_take_the_mutex(pid_t getter)
{
        assert_int_equal(kill(getter, SIGCONT), 0);
        child_await_stop(getter);
}

static void test_a_getter_with_the_mutex_of_a_freed_slot_stops_no_create(void **state)
{
        struct scratch *scratch = *state;
        lamina_layer *layer;
        slot_id old;
        pid_t getter = strand_getter(scratch, &old);

        let_it_take_the_mutex(getter);
        use_unrelated_layer(scratch, old, &layer);
        assert_ok(lamina_release(layer));

        child_finish(getter);
        assert_int_equal(slot_id_index(use_unrelated_layer(scratch, old, &layer)), slot_id_index(old));
}

static void test_a_getter_never_takes_the_mutex_of_a_successor(void **state)
{
        struct scratch *scratch = *state;
        lamina_layer *layer;
        slot_id old;
        pid_t getter = strand_getter(scratch, &old);

        use_unrelated_layer(scratch, old, &layer);
        let_it_take_the_mutex(getter);
        assert_ok(lamina_get(scratch->store, "unrelated", &layer));
        child_finish(getter);
}

static void die_with_a_mount(void *userdata, unsigned index)
{
        struct scratch *scratch = userdata;
        struct lamina_mount_options options = { .struct_size = sizeof(options) };
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;
        char target[128];

        (void) index;
        (void) snprintf(target, sizeof(target), "%s/target", scratch->directory);
        assert_int_equal(mkdir(target, 0700), 0);
        options.target = target;

        assert_ok(lamina_get(scratch_open(scratch), "job", &layer));
        assert_ok(lamina_mount(layer, &options, &mountpoint));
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

static void stop_with_the_mutex(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);
        slot_id id = layer_stat(store, "job").id;

        (void) index;
        assert_ok(slot_lock(store->segment, id, USEC_PER_SEC));
        (void) raise(SIGSTOP);
        slot_unlock(store->segment, id);
        lamina_store_close(store);
}

static void stop_attached(void *userdata, unsigned index)
{
        (void) index;
        scratch_open(userdata);
        (void) raise(SIGSTOP);
}

static unsigned count_unburied(const struct scratch *scratch)
{
        unsigned n = 0;

        for (client_id id = 1; id < client_limit(scratch->store->segment); id++)
                n += client_needs_sweep(scratch->store->segment, id);
        return n;
}

/* A sweep shows by deleting an entry that nothing keeps, and that nobody has asked about. */
static bool an_open_sweeps(struct scratch *scratch)
{
        struct slot_view view;
        lamina_layer *layer;
        hold_t dropped = 0;
        bool swept;
        slot_id id;

        assert_ok(layer_create(scratch->store, "bait", NULL, LAMINA_CREATE_EPHEMERAL, &layer));
        id = layer->id;
        hold_drop(layer->hold);
        lamina_store_close(scratch_open(scratch));

        swept = slot_peek(scratch->store->segment, slot_id_index(id), &view) < 0;
        layer->hold = &dropped;
        assert_ok(lamina_release(layer));
        return swept;
}

/* The dead are buried but for `n_named`, and opens sweep at most once a second. */
static void assert_stuck_cheaply(struct scratch *scratch, unsigned n_named)
{
        uint64_t began = clock_usec(CLOCK_MONOTONIC);
        unsigned n_sweeps = 0;

        for (unsigned i = 0; i < 3; i++) {
                child_kill(child_start_stopped(stop_attached, scratch));
                scratch_reopen(scratch);
                assert_int_equal(count_unburied(scratch), n_named);
        }

        for (unsigned i = 0; i < 20; i++)
                n_sweeps += an_open_sweeps(scratch);
        assert_in_range(n_sweeps, 0, 1 + (clock_usec(CLOCK_MONOTONIC) - began) / USEC_PER_SEC);
}

static void assert_cleared_by_the_next_open(struct scratch *scratch)
{
        scratch_reopen(scratch);
        assert_int_equal(count_mounts_under(scratch->directory), 0);
        assert_int_equal(layer_stat(scratch->store, "job").n_handles, 0);
        assert_int_equal(count_unburied(scratch), 0);
}

static void stop_in_the_way_of_a_sweep(struct scratch *scratch, worker_fn stop, unsigned n_named)
{
        pid_t mounter, stopped;

        assert_ok(lamina_create(scratch->store, "job", NULL, NULL, NULL));
        mounter = child_start_stopped(die_with_a_mount, scratch);
        stopped = child_start_stopped(stop, scratch);
        child_kill(mounter);

        assert_stuck_cheaply(scratch, n_named);
        child_finish(stopped);
        assert_cleared_by_the_next_open(scratch);
}

static void test_a_stopped_owner_neither_delays_burials_nor_makes_opens_sweep(void **state)
{
        stop_in_the_way_of_a_sweep(*state, stop_as_owner, 0);
}

static void test_a_stopped_mutex_holder_delays_only_the_burial_of_who_held_that_layer(void **state)
{
        stop_in_the_way_of_a_sweep(*state, stop_with_the_mutex, 1);
}

static void test_a_covered_mount_does_not_make_opens_sweep(void **state)
{
        struct scratch *scratch = *state;
        char target[128];
        pid_t mounter;

        (void) snprintf(target, sizeof(target), "%s/target", scratch->directory);
        assert_ok(lamina_create(scratch->store, "job", NULL, NULL, NULL));
        mounter = child_start_stopped(die_with_a_mount, scratch);
        assert_int_equal(mount("cover", target, "tmpfs", 0, NULL), 0);
        child_kill(mounter);

        assert_stuck_cheaply(scratch, 0);
        assert_int_equal(umount(target), 0);
        assert_cleared_by_the_next_open(scratch);
}

static void test_the_slot_of_a_getter_that_died_on_its_way_is_used_again(void **state)
{
        struct scratch *scratch = *state;
        lamina_layer *layer;
        slot_id old;

        child_kill(strand_getter(scratch, &old));
        scratch_reopen(scratch);
        assert_int_equal(slot_id_index(use_unrelated_layer(scratch, old, &layer)), slot_id_index(old));
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_a_getter_with_the_mutex_of_a_freed_slot_stops_no_create),
                scratch_test(test_a_getter_never_takes_the_mutex_of_a_successor),
                scratch_test(test_the_slot_of_a_getter_that_died_on_its_way_is_used_again),
                scratch_test(test_a_stopped_owner_neither_delays_burials_nor_makes_opens_sweep),
                scratch_test(test_a_stopped_mutex_holder_delays_only_the_burial_of_who_held_that_layer),
                scratch_test(test_a_covered_mount_does_not_make_opens_sweep),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
