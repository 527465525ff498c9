/* SPDX-License-Identifier: Apache-2.0 */
/* What ordinary calls must leave alone, since all clients share it. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/entry.h"
#include "kernel/overlay.h"
#include "shm/ring.h"
#include "shm/slot-word.h"
#include "shm/wait.h"
#include "support/layers.h"
#include "support/stops.h"

#define DEADLINE_MSEC 60000
#define N_WRITERS 4
#define NOBODY 65534

static struct header *header_of(const struct scratch *scratch)
{
        return &scratch->store->segment->at->header;
}

/* Makes two events. */
static slot_id come_and_go(lamina_store *store)
{
        lamina_layer *layer;
        slot_id id;

        assert_ok(layer_create(store, "job", NULL, LAMINA_CREATE_EPHEMERAL, &layer));
        id = lamina_layer_id(layer);
        assert_ok(lamina_release(layer));
        return id;
}

static void test_creates_leave_the_line_of_the_capacities_alone(void **state)
{
        struct scratch *scratch = *state;
        char before[64];

        come_and_go(scratch->store);
        memcpy(before, &header_of(scratch)->slots, sizeof(before));
        assert_ok(lamina_create(scratch->store, "first", NULL, NULL, NULL));
        assert_ok(lamina_create(scratch->store, "second", NULL, NULL, NULL));
        assert_memory_equal(before, &header_of(scratch)->slots, sizeof(before));
}

static void test_a_client_reuses_its_slot_and_cells_but_not_for_ever(void **state)
{
        struct scratch *scratch = *state;
        const slot_id first = come_and_go(scratch->store);
        const uint32_t cell_cursor = header_of(scratch)->cell_cursor;
        unsigned n = 1;

        for (slot_id id; slot_id_index(id = come_and_go(scratch->store)) == slot_id_index(first); n++) {
                assert_int_equal(slot_id_generation(id), slot_id_generation(first) + n);
                assert_int_equal(header_of(scratch)->slot_cursor, slot_id_index(first) + 1);
                assert_in_range(n, 1, 255);
        }
        assert_in_range(n, 2, 256);
        assert_int_equal(header_of(scratch)->cell_cursor, cell_cursor);
}

/* After an open, for its upkeep. */
static bool events_are_written(struct scratch *scratch)
{
        const uint64_t head = ring_head(scratch->store->segment);

        lamina_store_close(scratch_open(scratch));
        come_and_go(scratch->store);
        return ring_head(scratch->store->segment) != head;
}

static void watch_and_stop(void *userdata, unsigned index)
{
        lamina_watch *watch;

        (void) index;
        assert_ok(lamina_watch_open(scratch_open(userdata), &watch));
        (void) raise(SIGSTOP);
}

static void test_events_are_written_only_while_somebody_watches(void **state)
{
        struct scratch *scratch = *state;
        lamina_watch *watch;
        pid_t other;

        assert_false(events_are_written(scratch));
        other = child_start_stopped(watch_and_stop, scratch);
        assert_true(events_are_written(scratch));

        assert_ok(lamina_watch_open(scratch->store, &watch));
        child_kill(other);
        assert_true(events_are_written(scratch));
        lamina_watch_close(watch);
        assert_false(events_are_written(scratch));
}

static void test_a_mapping_that_was_handed_out_keeps_the_bell_ringing(void **state)
{
        struct scratch *scratch = *state;
        const int fd = lamina_store_open_segment(scratch->store);
        const struct header *theirs = mmap(NULL, sizeof(*theirs), PROT_READ, MAP_SHARED, fd, 0);
        uint32_t bell;

        assert_ptr_not_equal(theirs, MAP_FAILED);
        close(fd);
        bell = theirs->ring_bell;
        assert_true(events_are_written(scratch));
        assert_int_equal(theirs->ring_bell, bell + 2);

        munmap((void *) theirs, sizeof(*theirs));
        assert_false(events_are_written(scratch));
}

static void test_a_watcher_of_the_first_release_is_never_forgotten(void **state)
{
        struct scratch *scratch = *state;
        lamina_watch *watch;
        uint32_t bell;

        header_of(scratch)->watched = true;
        assert_ok(lamina_watch_open(scratch->store, &watch));
        lamina_watch_close(watch);

        bell = header_of(scratch)->ring_bell;
        assert_true(events_are_written(scratch));
        assert_int_equal(header_of(scratch)->ring_bell, bell + 2);
}

static void await_event(const lamina_watch *watch)
{
        assert_int_equal(poll(&(struct pollfd){ lamina_watch_fd(watch), POLLIN, 0 }, 1, DEADLINE_MSEC), 1);
}

static void test_a_client_that_has_dropped_its_privileges_can_watch(void **state)
{
        struct scratch *scratch = *state;
        lamina_watch *watch;
        int r;

        if (seteuid(NOBODY) < 0)
                skip();
        r = lamina_watch_open(scratch->store, &watch);
        assert_int_equal(seteuid(0), 0);
        assert_ok(r);

        ring_forget_readers(scratch->store->segment);
        come_and_go(scratch->store);
        await_event(watch);
        lamina_watch_close(watch);
}

static void test_the_bell_rings_only_for_a_watcher_that_sleeps(void **state)
{
        struct scratch *scratch = *state;
        struct lamina_event event = { .struct_size = sizeof(event) };
        lamina_watch *watch;

        assert_ok(lamina_watch_open(scratch->store, &watch));
        for (unsigned round = 0; round < 10; round++) {
                const uint32_t bell = header_of(scratch)->ring_bell;
                unsigned n = 0;

                usleep(round * 500);
                for (unsigned i = 0; i < 10; i++)
                        come_and_go(scratch->store);
                await_event(watch);
                assert_in_range(header_of(scratch)->ring_bell - bell, 0, 2);

                while (lamina_watch_next(watch, &event) > 0)
                        n++;
                assert_int_equal(n, 20);
        }
        lamina_watch_close(watch);
}

static void write_and_stop_in_a_flush(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);
        char name[32];

        (void) snprintf(name, sizeof(name), "writer-%u", index);
        stop_at_point("flush-starting");
        assert_ok(lamina_create(store, name, NULL, NULL, NULL));
        lamina_store_close(store);
}

/* To those who wait, flushes that are all stopped look like a slow disk. */
static void test_writers_leave_a_late_leader_one_at_a_time(void **state)
{
        struct scratch *scratch = *state;
        pid_t leader, writers[N_WRITERS];
        uint64_t began;

        needs_crash_points();
        leader = child_start_stopped(write_and_stop_in_a_flush, scratch);
        began = clock_usec(CLOCK_MONOTONIC_COARSE);
        for (unsigned i = 0; i < N_WRITERS; i++)
                writers[i] = child_start(write_and_stop_in_a_flush, scratch, 1 + i);

        for (unsigned i = 0; i < N_WRITERS; i++)
                child_await_stop(writers[i]);
        assert_true(clock_usec(CLOCK_MONOTONIC_COARSE) - began >= USEC_PER_MSEC * 249 * (N_WRITERS - 1));

        for (unsigned i = 0; i < N_WRITERS; i++)
                child_finish(writers[i]);
        child_finish(leader);
}

static void test_all_follow_once_a_scout_has_overtaken_the_leader(void **state)
{
        struct scratch *scratch = *state;
        uint32_t scout;
        pid_t leader;

        needs_crash_points();
        leader = child_start_stopped(write_and_stop_in_a_flush, scratch);
        assert_ok(lamina_create(scratch->store, "scout", NULL, NULL, NULL));
        scout = header_of(scratch)->flush_scout_msec;
        usleep(3 * WAIT_SLICE_USEC);

        assert_ok(lamina_create(scratch->store, "follower", NULL, NULL, NULL));
        assert_int_equal(header_of(scratch)->private_flushes, 2);
        assert_int_equal(header_of(scratch)->flush_scout_msec, scout);
        child_finish(leader);
}

static void die_in_an_event(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);

        (void) index;
        die_at_point("ring-written");
        come_and_go(store);
}

static void test_the_next_writer_rings_for_one_that_died(void **state)
{
        struct scratch *scratch = *state;
        lamina_watch *watch;

        needs_crash_points();
        assert_ok(lamina_watch_open(scratch->store, &watch));
        while (header_of(scratch)->ring_sleeps == 0)
                usleep(1000);

        child_await_killed(child_start(die_in_an_event, scratch, 0));
        come_and_go(scratch->store);
        await_event(watch);
        lamina_watch_close(watch);
}

static void stop_with_an_overlay(void *userdata, unsigned index)
{
        const struct scratch *scratch = userdata;
        struct lamina_mount_options options = { .struct_size = sizeof(options) };
        lamina_store *store = scratch_open(scratch);
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;
        char target[128];

        (void) index;
        (void) snprintf(target, sizeof(target), "%s/target", scratch->directory);
        options.target = target;
        assert_ok(lamina_get(store, "base", &layer));
        stop_at_point("overlay-created");
        assert_ok(lamina_mount(layer, &options, &mountpoint));
        (void) raise(SIGSTOP);
        lamina_store_close(store);
}

static void test_mounts_of_a_committed_layer_make_their_overlays_at_once(void **state)
{
        struct scratch *scratch = *state;
        char target[128];
        pid_t mounters[2];

        needs_crash_points();
        if (!overlay_has_new_options())
                skip();
        scratch_import(scratch->store, "base", NULL);
        (void) snprintf(target, sizeof(target), "%s/target", scratch->directory);
        assert_int_equal(mkdir(target, 0700), 0);

        for (unsigned i = 0; i < 2; i++)
                mounters[i] = child_start_stopped(stop_with_an_overlay, scratch);

        /* The second finds the first one's mount at its target after all, and shares it. */
        for (unsigned i = 0; i < 2; i++) {
                assert_int_equal(kill(mounters[i], SIGCONT), 0);
                child_await_stop(mounters[i]);
        }
        for (unsigned i = 0; i < 2; i++) {
                assert_int_equal(count_mounts_under(scratch->directory), 1);
                child_finish(mounters[i]);
        }
        assert_int_equal(count_mounts_under(scratch->directory), 0);
}

static void stop_with_a_layer(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);
        lamina_layer *layer;

        (void) index;
        assert_ok(layer_create(store, "first", NULL, LAMINA_CREATE_EPHEMERAL, &layer));
        assert_ok(layer_create(store, "second", NULL, LAMINA_CREATE_EPHEMERAL, &layer));
        (void) raise(SIGSTOP);
}

static void stop_in_a_sweep(void *userdata, unsigned index)
{
        (void) index;
        stop_at_point("entry-retired");
        lamina_store_close(scratch_open(userdata));
}

static void test_an_opener_repeats_no_sweep_that_is_under_way(void **state)
{
        struct scratch *scratch = *state;
        uint64_t began;
        pid_t sweeper;

        needs_crash_points();
        child_kill(child_start_stopped(stop_with_a_layer, scratch));
        began = clock_usec(CLOCK_MONOTONIC_COARSE);
        sweeper = child_start_stopped(stop_in_a_sweep, scratch);

        lamina_store_close(scratch_open(scratch));
        assert_true(layer_exists(scratch->store, "second") ||
                    clock_usec(CLOCK_MONOTONIC_COARSE) - began >= 990 * USEC_PER_MSEC);

        child_kill(sweeper);
        lamina_store_close(scratch_open(scratch));
        assert_false(layer_exists(scratch->store, "second"));
}

static void stop_as_owner(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);

        (void) index;
        assert_ok(entry_begin(store, layer_stat(store, "job").id, OPERATION_UPDATE));
        (void) raise(SIGSTOP);
}

static void test_a_waiter_sleeps_before_it_probes_and_probes_before_it_gives_up(void **state)
{
        struct scratch *scratch = *state;
        struct segment *segment = scratch->store->segment;
        slot_id id;

        assert_ok(lamina_create(scratch->store, "job", NULL, NULL, NULL));
        id = layer_stat(scratch->store, "job").id;
        child_kill(child_start_stopped(stop_as_owner, scratch));

        assert_int_equal(slot_wait(segment, id, 0, NULL, NULL), -EOWNERDEAD);
        assert_true(word_load(segment, id) & WORD_WAITERS);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_creates_leave_the_line_of_the_capacities_alone),
                scratch_test(test_a_client_reuses_its_slot_and_cells_but_not_for_ever),
                scratch_test(test_events_are_written_only_while_somebody_watches),
                scratch_test(test_a_mapping_that_was_handed_out_keeps_the_bell_ringing),
                scratch_test(test_a_watcher_of_the_first_release_is_never_forgotten),
                scratch_test(test_a_client_that_has_dropped_its_privileges_can_watch),
                scratch_test(test_the_bell_rings_only_for_a_watcher_that_sleeps),
                scratch_test(test_writers_leave_a_late_leader_one_at_a_time),
                scratch_test(test_all_follow_once_a_scout_has_overtaken_the_leader),
                scratch_test(test_the_next_writer_rings_for_one_that_died),
                scratch_test(test_mounts_of_a_committed_layer_make_their_overlays_at_once),
                scratch_test(test_an_opener_repeats_no_sweep_that_is_under_way),
                scratch_test(test_a_waiter_sleeps_before_it_probes_and_probes_before_it_gives_up),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
