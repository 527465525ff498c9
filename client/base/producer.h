/* SPDX-License-Identifier: Apache-2.0 */
/* Reading, as a source, what a function writes to a sink on another thread. */
#pragma once

#include "base/stream.h"

struct producer;

/* The source fails, rather than ends, if `produce` does: half a tar could pass for a whole one. */
int producer_start(int (*produce)(void *userdata, struct sink *sink), void *userdata, struct producer **ret);

struct source *producer_source(struct producer *producer);

/* Makes the function's next write fail, and waits for it to return. */
void producer_freep(struct producer **producer);
