/* SPDX-License-Identifier: Apache-2.0 */
/* What workers do to one layer. Each returns 0, or says why not and returns EXIT_FAILURE. */
#pragma once

#include "bench/bench.h"

#define BASE_TAG "base"
#define TOUCHED_NAME "lamina-bench-touched"

typedef int (*operation_fn)(lamina_store *store, const struct settings *settings, const char *name);

int operation_create(lamina_store *store, const struct settings *settings, const char *name);
int operation_remove(lamina_store *store, const struct settings *settings, const char *name);

/* Create, mount, write a file, unmount, remove. */
int operation_cycle(lamina_store *store, const struct settings *settings, const char *name);
