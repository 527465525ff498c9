/* SPDX-License-Identifier: Apache-2.0 */
/* What ordinary calls must leave alone, since all clients share it. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/entry.h"
#include "shm/client.h"
#include "shm/layout.h"
#include "shm/ring.h"
#include "shm/wait.h"
#include "support/layers.h"
#include "support/stops.h"

#define DEADLINE_MSEC 60000
#define N_WRITERS 4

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

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_creates_leave_the_line_of_the_capacities_alone),
                scratch_test(test_a_client_reuses_its_slot_and_cells_but_not_for_ever),
                scratch_test(test_events_are_written_only_while_somebody_watches),
                scratch_test(test_a_mapping_that_was_handed_out_keeps_the_bell_ringing),
                scratch_test(test_a_watcher_of_the_first_release_is_never_forgotten),
                scratch_test(test_the_bell_rings_only_for_a_watcher_that_sleeps),
                scratch_test(test_writers_leave_a_late_leader_one_at_a_time),
                scratch_test(test_all_follow_once_a_scout_has_overtaken_the_leader),
                scratch_test(test_the_next_writer_rings_for_one_that_died),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
