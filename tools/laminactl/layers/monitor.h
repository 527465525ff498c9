/* SPDX-License-Identifier: Apache-2.0 */
/* A store's figures and locks, as status, metrics, locks and top show them. */
#pragma once

#include "laminactl.h"

/* One member of struct lamina_status, or of another struct of numbers. */
struct figure {
        const char *name;
        const char *help;
        size_t offset;
        bool usec; /* a time, which is shown in seconds */
};

/* What there is now, and what has been done since the segment was built. Both end with {}. */
extern const struct figure gauges[];
extern const struct figure counters[];

uint64_t figure_value(const struct figure *figure, const void *values);

/* The form that new layers get, in a word. */
const char *store_form(lamina_store *store);

/* Into an object that is open. */
void status_write_json(struct json *json, lamina_store *store, const struct lamina_status *status);

struct locks {
        struct lamina_lock_info *items; /* each holder, then those who wait for it */
        size_t n;
};

/* Returns 0, or says why not and returns EXIT_FAILURE. */
int locks_load(lamina_store *store, struct locks *ret);
void locks_free(struct locks *locks);

void locks_print(const struct locks *locks, size_t max_rows);
void locks_write_json(struct json *json, const char *key, const struct locks *locks);
