/* SPDX-License-Identifier: Apache-2.0 */
/* A scratch store with laminad on a private bus. */
#pragma once

#include <stdbool.h>
#include <unistd.h>

#include "support/load.h"
#include "support/scratch.h"

struct served {
        struct scratch *scratch; /* its store is attached directly */
        lamina_store *store;     /* through the service, or with direct_setup() the scratch's own */
        char address[128];
        bool bus_only; /* the service has no socket of its own */
        pid_t bus;
        pid_t service; /* 0 while it is not running */
};

/* `*state` is a struct served. The teardown fails unless the service stops cleanly. */
int served_setup(void **state);
int bus_only_setup(void **state);
int direct_setup(void **state);
int served_teardown(void **state);

/* Two tests: one through the service's socket, and one through the bus. */
#define served_test(function)                                                                                \
        cmocka_unit_test_setup_teardown(function, served_setup, served_teardown),                            \
                cmocka_unit_test_setup_teardown(function, bus_only_setup, served_teardown)

/* Those, and one of a direct client. */
#define both_paths_test(function)                                                                            \
        { #function "_direct", function, direct_setup, served_teardown, NULL }, served_test(function)

/* Attaches through the service once more. */
lamina_store *served_open(const struct served *served, uint64_t timeout_usec);

void service_start(struct served *served);
void service_stop(struct served *served);

/* Waits for what the service does by itself, for a minute at most. */
#define POLL_USEC load_size(2000, 20000)
#define eventually(condition)                                                                                \
        for (unsigned tries_ = 0; !(condition); usleep(POLL_USEC))                                           \
                if (++tries_ > 60000000 / POLL_USEC)                                                         \
        test_fail("timed out waiting for %s", #condition)
