/* SPDX-License-Identifier: Apache-2.0 */
/* Stand-ins for the calls in <lamina/monitor.h> that write, on the terms of remote.h. */
#pragma once

#include "core/store.h"

int remote_count(lamina_store *store, const struct lamina_counts *counts);
int remote_label_events(lamina_store *store);
