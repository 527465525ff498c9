/* SPDX-License-Identifier: Apache-2.0 */
/* Turns the store's events into signals. */
#pragma once

#include "bus/server.h"

/* Logs its failure. */
int announcer_new(struct server *server, struct announcer **ret);
void announcer_free(struct announcer *announcer);

/* Around GetManagedObjects(), from any thread: its caller may see layers that were not announced yet. */
void announcer_listing_begin(struct announcer *announcer);
void announcer_listing_end(struct announcer *announcer);

/* From any thread: makes it send LayerEvent as well from now on. Like those two, it accepts NULL. */
void announcer_want_labels(struct announcer *announcer);
