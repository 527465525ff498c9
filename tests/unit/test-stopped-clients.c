/* SPDX-License-Identifier: Apache-2.0 */
/* A stopped client delays only work on its own layer. */
#include <errno.h>
#include <signal.h>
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
        scratch->store->segment->at->header.slots.cursor = slot_id_index(old);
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

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_a_getter_with_the_mutex_of_a_freed_slot_stops_no_create),
                scratch_test(test_a_getter_never_takes_the_mutex_of_a_successor),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
