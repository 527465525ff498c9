/* SPDX-License-Identifier: Apache-2.0 */
/* A new store for each test. */
#pragma once

#include "support/test.h"

struct scratch {
        char directory[64]; /* for the test's own files */
        char root[80];
        lamina_store *store; /* a test may close it and leave NULL here */
};

/* `*state` is a struct scratch. The teardown fails if a layer is left half made or half deleted. */
int scratch_setup(void **state);
int scratch_teardown(void **state);
#define scratch_test(function) cmocka_unit_test_setup_teardown(function, scratch_setup, scratch_teardown)

/* Attaches once more, as a forked child must. */
lamina_store *scratch_open(const struct scratch *scratch);
void scratch_reopen(struct scratch *scratch);

/* The totals, once dead clients are reaped and this one's deletions are done. */
struct lamina_status scratch_status(lamina_store *store);

/* Imports, as the image `tag`, a layer whose /etc/TAG holds the tag. `parent` may be NULL. */
void scratch_import(lamina_store *store, const char *tag, const char *parent);
