/* SPDX-License-Identifier: Apache-2.0 */
/* Clocks and counters of the segment that have wrapped, or that a death has left too high. */
#include <signal.h>
#include <unistd.h>

#include "core/entry.h"
#include "shm/client.h"
#include "shm/layout.h"
#include "shm/wait.h"
#include "support/layers.h"
#include "support/stops.h"

#define MSEC_PER_DAY (UINT64_C(24) * 3600 * 1000)

/* What these tests guard against is a call that never returns. */
#define HANG_SEC 20

static struct header *header_of(const struct scratch *scratch)
{
        return &scratch->store->segment->at->header;
}

static void create_durably(void *userdata, unsigned index)
{
        lamina_store *store;

        (void) index;
        alarm(HANG_SEC);
        store = scratch_open(userdata);
        assert_ok(lamina_create(store, "durable", NULL, NULL, NULL));
        assert_ok(lamina_remove(store, "durable", NULL));
        lamina_store_close(store);
}

static void stop_in_a_flush(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);

        (void) index;
        stop_at_point("flush-starting");
        assert_ok(lamina_create(store, "leader", NULL, NULL, NULL));
        lamina_store_close(store);
}

static void test_a_flush_leader_of_any_age_is_overtaken(void **state)
{
        struct scratch *scratch = *state;

        needs_crash_points();
        for (uint64_t days = 1; days <= 49; days += 24) {
                pid_t leader = child_start_stopped(stop_in_a_flush, scratch);

                header_of(scratch)->flush_leader -= days * MSEC_PER_DAY << 32;
                child_join(child_start(create_durably, scratch, 0));
                child_kill(leader);
                child_join(child_start(create_durably, scratch, 0));
                assert_int_equal(header_of(scratch)->flush_leader, 0);
        }
}

static void create_after_the_leader(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);

        (void) index;
        alarm(HANG_SEC);
        assert_ok(lamina_create(store, "follower", NULL, NULL, NULL));
        lamina_store_close(store);
}

/* Keeps the leader looking new, so that the follower goes on waiting for it. */
static void await_sleep_in_flush(const struct scratch *scratch)
{
        struct header *header = header_of(scratch);

        do {
                header->flush_leader = (uint64_t) clock_msec() << 32 | (uint32_t) header->flush_leader;
                usleep(1000);
        } while (scratch->store->segment->at->waits[0].client == 0 &&
                 !layer_exists(scratch->store, "follower"));
}

static void test_a_writer_that_sleeps_through_half_of_all_turns_ends(void **state)
{
        struct scratch *scratch = *state;
        pid_t leader, follower;

        needs_crash_points();
        leader = child_start_stopped(stop_in_a_flush, scratch);
        follower = child_start(create_after_the_leader, scratch, 0);
        await_sleep_in_flush(scratch);
        assert_int_equal(kill(follower, SIGSTOP), 0);
        child_finish(leader);

        header_of(scratch)->flush_started += UINT32_C(3) << 30;
        header_of(scratch)->flush_finished += UINT32_C(3) << 30;
        child_finish(follower);
}

static void die_flushing_alone(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);

        (void) index;
        die_at_point("flush-starting");
        assert_ok(lamina_create(store, "alone", NULL, NULL, NULL));
}

static void stop_flushing_alone(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);

        (void) index;
        stop_at_point("flush-starting");
        assert_ok(lamina_create(store, "alone", NULL, NULL, NULL));
        lamina_store_close(store);
}

static uint64_t flushes_of_a_new_client(struct scratch *scratch)
{
        uint64_t before = scratch_status(scratch->store).flushes;

        child_join(child_start(create_durably, scratch, 0));
        return scratch_status(scratch->store).flushes - before;
}

static void test_a_kill_in_a_private_flush_costs_one_flush_in_all(void **state)
{
        struct scratch *scratch = *state;
        uint64_t usual;
        pid_t leader;

        needs_crash_points();
        usual = flushes_of_a_new_client(scratch);
        leader = child_start_stopped(stop_in_a_flush, scratch);
        child_await_killed(child_start(die_flushing_alone, scratch, 0));
        child_finish(leader);

        /* The dead client may have been the only one to hear of a lost write. */
        assert_int_equal(flushes_of_a_new_client(scratch), usual + 1);
        assert_int_equal(flushes_of_a_new_client(scratch), usual);
}

static void test_new_clients_stay_careful_while_a_private_flush_lasts(void **state)
{
        struct scratch *scratch = *state;
        pid_t leader, alone;
        uint64_t usual;

        needs_crash_points();
        usual = flushes_of_a_new_client(scratch);
        leader = child_start_stopped(stop_in_a_flush, scratch);
        alone = child_start_stopped(stop_flushing_alone, scratch);
        child_finish(leader);

        assert_int_equal(flushes_of_a_new_client(scratch), usual + 1);
        assert_int_equal(flushes_of_a_new_client(scratch), usual + 1);
        child_finish(alone);
        assert_int_equal(flushes_of_a_new_client(scratch), usual);
}

static void stop_attached(void *userdata, unsigned index)
{
        (void) index;
        scratch_open(userdata);
        (void) raise(SIGSTOP);
}

static void test_a_late_sweeper_buries_no_later_client(void **state)
{
        struct scratch *scratch = *state;
        struct segment *segment = scratch->store->segment;
        client_id id = client_self(segment) + 1;
        client_token token;

        child_kill(child_start_stopped(stop_attached, scratch));
        assert_true(client_probe(segment, id));
        token = client_current_token(segment, id);

        /* As if 65,536 clients had had the entry since, of which the last has died. */
        segment->at->clients[id].word += UINT32_C(1) << 18;
        client_bury(segment, token);
        assert_true(client_needs_sweep(segment, id));
}

static void test_a_records_sequence_wraps_past_the_values_of_a_new_record(void **state)
{
        struct scratch *scratch = *state;
        slot_id id;

        assert_ok(lamina_create(scratch->store, "job", NULL, NULL, NULL));
        id = layer_stat(scratch->store, "job").id;
        slot_set_note(scratch->store->segment, id, NOTE_SEQUENCE, UINT32_MAX);

        /* The write after a 0 would go to both copies at once. */
        assert_ok(entry_save(scratch->store, id));
        assert_int_equal(slot_note(scratch->store->segment, id, NOTE_SEQUENCE), 2);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_a_flush_leader_of_any_age_is_overtaken),
                scratch_test(test_a_writer_that_sleeps_through_half_of_all_turns_ends),
                scratch_test(test_a_kill_in_a_private_flush_costs_one_flush_in_all),
                scratch_test(test_new_clients_stay_careful_while_a_private_flush_lasts),
                scratch_test(test_a_late_sweeper_buries_no_later_client),
                scratch_test(test_a_records_sequence_wraps_past_the_values_of_a_new_record),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
