/* SPDX-License-Identifier: Apache-2.0 */
/* A client of the service, whose store gets another segment while the service is away. */
#include <errno.h>
#include <poll.h>
#include <signal.h>

#include "support/layers.h"
#include "support/served.h"
#include "support/workers.h"

#define TICKS_USEC 30000 /* more than one of the coarse clock */

static int look_up(lamina_store *store, const char *name)
{
        struct lamina_info info = { .struct_size = sizeof(info) };

        return lamina_stat(store, name, &info);
}

/* A service that is killed leaves the segment saying that it is attached. */
static void lose_segment(struct served *served)
{
        struct scratch *scratch = served->scratch;
        const struct lamina_status status = scratch_status(scratch->store);
        struct lamina_service_info info = { .struct_size = sizeof(info) };

        child_kill(served->service);
        served->service = 0;
        eventually(lamina_discover(served->address, &info) < 0);

        lamina_store_close(scratch->store);
        assert_int_equal(unlink(status.segment), 0);
        assert_ok(lamina_store_open(scratch->root, NULL, &scratch->store));
        usleep(TICKS_USEC);
}

static void test_a_reader_is_told(void **state)
{
        struct served *served = *state;
        lamina_store *fresh;
        lamina_layer *layer;

        assert_ok(lamina_create(served->store, "a", NULL, NULL, &layer));
        lose_segment(served);
        assert_ok(lamina_remove(served->scratch->store, "a", NULL));
        assert_fails(look_up(served->store, "a"), -ESTALE, "its service has ended");

        service_start(served);
        assert_fails(look_up(served->store, "a"), -ESTALE, "open it again");
        assert_fails(lamina_create(served->store, "b", NULL, NULL, NULL), -ESTALE, "open it again");
        assert_ok(lamina_release(layer));

        fresh = served_open(served, 0);
        assert_int_equal(look_up(fresh, "a"), -ENOENT);
        lamina_store_close(fresh);
}

static void test_a_watcher_is_woken(void **state)
{
        struct lamina_event event = { .struct_size = sizeof(event) };
        struct served *served = *state;
        lamina_watch *watch;

        assert_ok(lamina_watch_open(served->store, &watch));
        lose_segment(served);
        service_start(served);

        assert_int_equal(poll(&(struct pollfd){ .fd = lamina_watch_fd(watch), .events = POLLIN }, 1, 60000),
                         1);
        assert_fails(lamina_watch_next(watch, &event), -ESTALE, "open it again");
        lamina_watch_close(watch);
}

static void test_a_segment_that_stays_is_read_on(void **state)
{
        struct served *served = *state;

        assert_ok(lamina_create(served->store, "a", NULL, NULL, NULL));
        service_stop(served);
        usleep(TICKS_USEC);
        assert_ok(look_up(served->store, "a"));

        /* The direct client keeps it the store's, even without a name. */
        service_start(served);
        assert_int_equal(unlink(scratch_status(served->scratch->store).segment), 0);
        usleep(TICKS_USEC);
        assert_ok(lamina_create(served->store, "b", NULL, NULL, NULL));
        assert_ok(look_up(served->store, "b"));
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                served_test(test_a_reader_is_told),
                served_test(test_a_watcher_is_woken),
                served_test(test_a_segment_that_stays_is_read_on),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
