/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A layer's tar from the store itself, which may have the same DiffID on other layers. That saves a
 * download.
 */
#pragma once

#include "change/producer.h"
#include "store/handle.h"

struct twin {
        lamina_layer *layer;
        struct producer *producer;
};

/* Returns NULL if the store has no such layer. `twin` starts as zeros. */
struct source *twin_open(struct twin *twin, lamina_store *store, const struct digest *diff_id);
void twin_close(struct twin *twin);
