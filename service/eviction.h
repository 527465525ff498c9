/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps the free space that the store's settings ask for, while jobs fill it. */
#pragma once

#include <lamina.h>

#include "worker.h"

struct eviction;

/* Logs its failure. */
int eviction_new(sd_event *event, lamina_store *store, struct eviction **ret);

/* Starts nothing more. Free it once it is idle. These accept NULL. */
void eviction_stop(struct eviction *eviction);
bool eviction_is_idle(const struct eviction *eviction);
void eviction_free(struct eviction *eviction);
