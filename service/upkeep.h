/* SPDX-License-Identifier: Apache-2.0 */
/* What the service does unasked: it cleans up after dead clients, and finishes their deletions. */
#pragma once

#include <lamina.h>

#include "worker.h"

struct upkeep;

int upkeep_new(sd_event *event, lamina_store *store, struct upkeep **ret);

/* Starts nothing more. Free it once it is idle. */
void upkeep_stop(struct upkeep *upkeep);
bool upkeep_is_idle(const struct upkeep *upkeep);
void upkeep_free(struct upkeep *upkeep);
