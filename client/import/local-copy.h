/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A layer's tar from the store itself, which may have the same DiffID on other layers. That saves a
 * download.
 */
#pragma once

#include "base/producer.h"
#include "core/handle.h"

struct local_copy {
        lamina_layer *layer;
        struct producer *producer;
};

/* Returns NULL if the store has no such layer. `copy` starts as zeros. */
struct source *local_copy_open(struct local_copy *copy, lamina_store *store, const struct digest *diff_id);
void local_copy_close(struct local_copy *copy);
