/* SPDX-License-Identifier: Apache-2.0 */
/* What only a client of the service meets: other namespaces, and a service or a bus that goes away. */
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "support/layers.h"
#include "support/served.h"
#include "support/workers.h"

static const struct lamina_create_options ephemeral = { sizeof(ephemeral), .flags = LAMINA_CREATE_EPHEMERAL };

/* Does not reap, so that it shows what the service has done. */
static uint64_t count_layers(const struct served *served)
{
        struct lamina_status status = { .struct_size = sizeof(status) };

        assert_ok(lamina_store_status(served->scratch->store, &status));
        return status.n_layers + status.n_pending;
}

static void test_discovery(void **state)
{
        struct lamina_service_info info = { .struct_size = sizeof(info) };
        struct served *served = *state;
        struct lamina_status status = scratch_status(served->store);

        assert_ok(lamina_discover(served->address, &info));
        assert_string_equal(info.root, served->scratch->root);
        assert_string_equal(info.store_id, lamina_store_id(served->scratch->store));
        assert_string_equal(info.segment, scratch_status(served->scratch->store).segment);
        assert_true(status.flags & LAMINA_STATUS_BUS);

        service_stop(served);
        assert_fails(lamina_discover(served->address, &info), -ECONNREFUSED, "laminad is not running");
        assert_fails(lamina_discover("nonsense", &info), -EINVAL, "nonsense");
        assert_fails(lamina_discover("nonsense:", &info), -EINVAL, "nonsense");
}

static void test_error_names(void **state)
{
        char name[LAMINA_BUS_ERROR_SIZE];

        (void) state;
        for (int code = 1; code <= EHWPOISON; code++)
                if (strerrorname_np(code))
                        assert_int_equal(lamina_bus_error_code(lamina_bus_error_name(-code, name)), -code);
        assert_string_equal(lamina_bus_error_name(-ENOENT, name), "org.lamina.Error.NotFound");
        assert_int_equal(lamina_bus_error_code("com.example.Unheard"), -EIO);
}

static void test_events_wake_a_poll_loop(void **state)
{
        struct lamina_event event = { .struct_size = sizeof(event) };
        struct served *served = *state;
        lamina_watch *watch;

        assert_ok(lamina_watch_open(served->store, &watch));
        assert_ok(lamina_create(served->scratch->store, "a", NULL, NULL, NULL));
        assert_int_equal(poll(&(struct pollfd){ .fd = lamina_watch_fd(watch), .events = POLLIN }, 1, 60000),
                         1);
        assert_int_equal(lamina_watch_next(watch, &event), 1);
        assert_string_equal(event.name, "a");
        lamina_watch_close(watch);
}

static void test_too_much_is_refused_and_the_connection_stays(void **state)
{
        const size_t size = (size_t) 3 * LAMINA_BUS_MESSAGE_MAX;
        struct served *served = *state;
        char *text = calloc(1, size + 1);

        assert_non_null(text);
        memset(text, 'x', size);
        assert_fails(lamina_remove(served->store, text, NULL), -EMSGSIZE, "16 MiB");
        assert_fails(lamina_remove(served->store, "\xff", NULL), -EINVAL, "UTF-8");
        free(text);
        assert_ok(lamina_create(served->store, "a", NULL, NULL, NULL));
}

static void mount_in_own_namespace(void *userdata, unsigned index)
{
        lamina_store *store = served_open(userdata, 0);
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;
        char path[64];

        (void) index;
        assert_int_equal(unshare(CLONE_NEWNS), 0);
        assert_ok(lamina_create(store, "a", "base", &ephemeral, &layer));
        assert_ok(lamina_mount(layer, NULL, &mountpoint));
        (void) snprintf(path, sizeof(path), "%s/etc/base", lamina_mountpoint_path(mountpoint));
        assert_non_null(strstr(path, "/proc/self/fd/"));
        assert_int_equal(access(path, F_OK), 0);
        lamina_store_close(store);
}

static void test_another_mount_namespace_gets_a_descriptor(void **state)
{
        struct served *served = *state;

        scratch_import(served->store, "base", NULL);
        child_join(child_start(mount_in_own_namespace, served, 0));
        assert_int_equal(count_layers(served), 1);
}

static void mount_fork_and_die(void *userdata, unsigned index)
{
        const struct served *served = userdata;
        const struct lamina_mount_options options = { sizeof(options), .target = "place" };
        lamina_store *store = served_open(served, 0);
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;

        assert_ok(lamina_create(store, "a", "base", &ephemeral, &layer));
        assert_ok(lamina_mount(layer, &options, &mountpoint));
        if (fork() == 0) {
                assert_fails(lamina_create(store, "b", NULL, NULL, NULL), -ECHILD, "fork");
                lamina_store_close(store);
                _exit(read((int) index, &(char){ 0 }, 1) != 1);
        }
        assert_ok(lamina_create(store, "c", NULL, &ephemeral, &layer));
        raise(SIGKILL);
}

static void test_death_ends_all_even_if_a_child_lives_on(void **state)
{
        struct served *served = *state;
        int gate[2];

        scratch_import(served->store, "base", NULL);
        assert_true(chdir(served->scratch->directory) == 0 && mkdir("place", 0755) == 0);
        assert_int_equal(pipe(gate), 0);
        child_await_killed(child_start(mount_fork_and_die, served, (unsigned) gate[0]));

        eventually(count_layers(served) == 1);
        assert_int_equal(access("place/etc", F_OK), -1);
        assert_int_equal(write(gate[1], "", 1), 1);
        close(gate[0]);
        close(gate[1]);
}

static void work_or_restart(void *userdata, unsigned index)
{
        struct served *served = userdata;
        static _Atomic int restarts_left = 3;
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;
        char name[32];

        for (; index == 0 && restarts_left > 0; restarts_left--) {
                service_stop(served);
                service_start(served);
        }

        (void) snprintf(name, sizeof(name), "job-%u", index);
        while (restarts_left > 0) {
                assert_ok(lamina_create(served->store, name, NULL, NULL, &layer));
                assert_ok(lamina_mount(layer, NULL, &mountpoint));
                assert_int_equal(access(lamina_mountpoint_path(mountpoint), W_OK), 0);
                assert_ok(lamina_unmount(mountpoint, LAMINA_UNMOUNT_LAZY));
                assert_ok(lamina_release(layer));
                assert_ok(lamina_remove(served->store, name, NULL));
        }
}

static void test_restarts_disturb_nobody(void **state)
{
        struct served *served = *state;

        lamina_store_close(served->store);
        served->store = served_open(served, 120000000);
        run_threads(9, work_or_restart, served);
        eventually(count_layers(served) == 0);
}

static void test_a_handle_from_before_a_restart_does_not_release_a_newer_one(void **state)
{
        struct served *served = *state;
        lamina_layer *older, *newer;

        assert_ok(lamina_create(served->store, "a", NULL, NULL, &older));
        service_stop(served);
        service_start(served);
        assert_ok(lamina_get(served->store, "a", &newer));
        assert_ok(lamina_release(older));

        assert_int_equal(layer_stat(served->store, "a").n_handles, 1);
        assert_ok(lamina_release(newer));
        assert_int_equal(layer_stat(served->store, "a").n_handles, 0);
}

static void test_a_stopped_service_times_out_and_recovers(void **state)
{
        struct served *served = *state;
        const struct lamina_store_options options = { sizeof(options), LAMINA_STORE_BUS, 200000, NULL,
                                                      served->address };
        lamina_store *store;

        eventually(lamina_store_open(served->scratch->root, &options, &store) == 0);
        kill(served->service, SIGSTOP);
        child_await_stop(served->service);
        assert_fails(lamina_remove(store, "a", NULL), -ETIMEDOUT, "has not answered");
        assert_fails(lamina_remove(store, "a", NULL), -ETIMEDOUT, "has not answered");

        kill(served->service, SIGCONT);
        eventually(lamina_remove(store, "a", NULL) == -ENOENT);

        service_stop(served);
        eventually(lamina_remove(store, "a", NULL) == -ECONNREFUSED);
        child_kill(served->bus);
        served->bus = 0;
        if (served->bus_only)
                assert_fails(lamina_remove(store, "a", NULL), -ECONNRESET, "closed the connection");
        else
                assert_fails(lamina_remove(store, "a", NULL), -ECONNREFUSED, "no longer running");
        lamina_store_close(store);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_error_names),
                served_test(test_discovery),
                served_test(test_events_wake_a_poll_loop),
                served_test(test_too_much_is_refused_and_the_connection_stays),
                served_test(test_another_mount_namespace_gets_a_descriptor),
                served_test(test_death_ends_all_even_if_a_child_lives_on),
                served_test(test_restarts_disturb_nobody),
                served_test(test_a_handle_from_before_a_restart_does_not_release_a_newer_one),
                served_test(test_a_stopped_service_times_out_and_recovers),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
