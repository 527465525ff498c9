/* SPDX-License-Identifier: Apache-2.0 */
#include "support/served.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/workers.h"

static pid_t spawn(const char *const *command, int output)
{
        posix_spawn_file_actions_t actions;
        pid_t pid;

        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
        assert_int_equal(posix_spawnp(&pid, command[0], &actions, NULL, (char *const *) command, environ), 0);
        posix_spawn_file_actions_destroy(&actions);
        return pid;
}

static void bus_start(struct served *served)
{
        char line[256];
        int ready[2];

        (void) snprintf(served->address, sizeof(served->address), "unix:path=%s/bus",
                        served->scratch->directory);
        assert_int_equal(pipe2(ready, O_CLOEXEC), 0);
        served->bus = spawn((const char *[]){ "dbus-daemon", "--session", "--nosyslog", "--print-address",
                                              "--address", served->address, NULL },
                            ready[1]);
        close(ready[1]);
        assert_true(read(ready[0], line, sizeof(line)) > 0);
        close(ready[0]);
}

void service_start(struct served *served)
{
        struct lamina_service_info info = { .struct_size = sizeof(info) };

        served->service =
                spawn((const char *[]){ "laminad", "--root", served->scratch->root, "--bus", served->address,
                                        served->bus_only ? "--listen=none" : NULL, NULL },
                      STDERR_FILENO);
        eventually(lamina_discover(served->address, &info) == 0);
}

void service_stop(struct served *served)
{
        kill(served->service, SIGTERM);
        child_join(served->service);
        served->service = 0;
}

lamina_store *served_open(const struct served *served, uint64_t timeout_usec)
{
        const struct lamina_store_options options = {
                .struct_size = sizeof(options),
                .flags = LAMINA_STORE_BUS,
                .timeout_usec = timeout_usec,
                .bus = served->address,
        };
        lamina_store *store = NULL;

        assert_ok(lamina_store_open(served->scratch->root, &options, &store));
        return store;
}

int direct_setup(void **state)
{
        struct served *served = calloc(1, sizeof(*served));

        if (!served || scratch_setup(state) < 0)
                abort();

        served->scratch = *state;
        served->store = served->scratch->store;
        *state = served;
        return 0;
}

static int setup(void **state, bool bus_only)
{
        struct served *served;

        direct_setup(state);
        served = *state;
        served->bus_only = bus_only;
        bus_start(served);
        service_start(served);
        served->store = served_open(served, 0);
        return 0;
}

int served_setup(void **state)
{
        return setup(state, false);
}

int bus_only_setup(void **state)
{
        return setup(state, true);
}

int served_teardown(void **state)
{
        struct served *served = *state;

        if (served->store != served->scratch->store)
                lamina_store_close(served->store);
        if (served->service)
                service_stop(served);
        if (served->bus)
                child_kill(served->bus);

        *state = served->scratch;
        free(served);
        return scratch_teardown(state);
}
