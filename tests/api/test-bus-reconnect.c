/* SPDX-License-Identifier: Apache-2.0 */
/* A client of the service's own socket, whose connection ends with each service. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "support/layers.h"
#include "support/served.h"
#include "support/workers.h"

#define NOBODY 65534
#define SHORT_USEC 1000000

static bool is_asleep(pid_t pid)
{
        char path[32], text[256] = "";
        int fd;

        (void) snprintf(path, sizeof(path), "/proc/%d/stat", pid);
        fd = open(path, O_RDONLY | O_CLOEXEC);
        assert_true(read(fd, text, sizeof(text) - 1) > 0);
        close(fd);
        return strstr(text, ") S ");
}

static void pause_child(pid_t pid)
{
        kill(pid, SIGSTOP);
        child_await_stop(pid);
}

static void create_when_continued(void *served, unsigned index)
{
        lamina_store *store = served_open(served, 0);

        (void) index;
        raise(SIGSTOP);
        assert_ok(lamina_create(store, "a", NULL, NULL, NULL));
}

static void run_without_a_bus(void *userdata, unsigned index)
{
        const struct served *served = userdata;

        (void) index;
        execlp("laminad", "laminad", "--root", served->scratch->root, "--bus", "none", "--listen",
               strchr(served->address, '=') + 1, NULL);
}

/* With no bus to take leave of, it reads nothing more after SIGTERM. */
static void start_without_a_bus(struct served *served)
{
        struct lamina_service_info info = { .struct_size = sizeof(info) };

        (void) snprintf(served->address, sizeof(served->address), "unix:path=%s/socket",
                        served->scratch->directory);
        served->service = child_start(run_without_a_bus, served, 0);
        eventually(lamina_discover(served->address, &info) == 0);
}

static void test_a_call_that_was_not_read_goes_to_the_successor(void **state)
{
        struct served *served = *state;
        pid_t client;

        start_without_a_bus(served);
        client = child_start(create_when_continued, served, 0);
        child_await_stop(client);
        pause_child(served->service);
        kill(served->service, SIGTERM);

        /* The client has sent its call, and looks for the answer only when the service has ended. */
        kill(client, SIGCONT);
        eventually(is_asleep(client));
        pause_child(client);
        kill(served->service, SIGCONT);
        child_join(served->service);

        start_without_a_bus(served);
        kill(client, SIGCONT);
        child_join(client);
        assert_true(layer_exists(served->store, "a"));
}

/* As after a return to the first release, or a change of --listen. */
static void test_a_successor_without_the_socket_is_found_on_the_bus(void **state)
{
        struct served *served = *state;
        lamina_store *store = served_open(served, 2 * SHORT_USEC);

        service_stop(served);
        served->bus_only = true;
        service_start(served);

        assert_ok(lamina_create(store, "a", NULL, NULL, NULL));
        assert_ok(lamina_remove(store, "a", NULL));
        lamina_store_close(store);
}

/* A socket in /dev/shm leaves its name to anyone when its service stops. */
static void test_another_user_is_no_successor(void **state)
{
        struct served *served = *state;
        lamina_store *store = served_open(served, SHORT_USEC);
        struct sockaddr_un address = { .sun_family = AF_UNIX };
        int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

        service_stop(served);
        assert_in_range(snprintf(address.sun_path, sizeof(address.sun_path), "%s" LAMINA_SOCKET_SUFFIX,
                                 scratch_status(served->scratch->store).segment),
                        1, sizeof(address.sun_path) - 1);
        assert_int_equal(bind(fd, (struct sockaddr *) &address, sizeof(address)), 0);
        assert_true(seteuid(NOBODY) == 0 && listen(fd, SOMAXCONN) == 0 && seteuid(0) == 0);

        assert_fails(lamina_create(store, "a", NULL, NULL, NULL), -ECONNREFUSED, "no longer running");
        close(fd);
        service_start(served);
        assert_ok(lamina_create(store, "a", NULL, NULL, NULL));
        lamina_store_close(store);
}

static void test_a_new_connection_leaves_stdin_closed(void **state)
{
        struct served *served = *state;
        int saved = dup(STDIN_FILENO);

        scratch_import(served->scratch->store, "base", NULL);
        service_stop(served);
        service_start(served);

        close(STDIN_FILENO);
        assert_ok(lamina_tag(served->store, "base", "other"));
        assert_int_equal(dup(saved), STDIN_FILENO);
        close(saved);
}

#define socket_test(function) cmocka_unit_test_setup_teardown(function, served_setup, served_teardown)

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test_setup_teardown(test_a_call_that_was_not_read_goes_to_the_successor,
                                                direct_setup, served_teardown),
                socket_test(test_a_successor_without_the_socket_is_found_on_the_bus),
                socket_test(test_another_user_is_no_successor),
                socket_test(test_a_new_connection_leaves_stdin_closed),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
