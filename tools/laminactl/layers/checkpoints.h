/* SPDX-License-Identifier: Apache-2.0 */
/* A store's checkpoints, by the layers that they were taken of. */
#pragma once

#include "layers/catalog.h"

struct checkpoint {
        uint64_t owner_id;
        uint64_t image_id;
        uint64_t top_id;
        uint64_t created_usec;
        char digest[LAMINA_DIGEST_SIZE];
        char chain_id[LAMINA_DIGEST_SIZE];
};

struct checkpoints {
        struct checkpoint *items; /* by owner, then the oldest first */
        size_t n;
        struct tags tags; /* by image */
};

/* Returns 0, or says why not and returns an exit status. */
int checkpoints_load(lamina_store *store, struct checkpoints *ret);
void checkpoints_free(struct checkpoints *checkpoints);

/* One layer's. They still belong to `all`. */
struct checkpoints checkpoints_of(const struct checkpoints *all, uint64_t layer_id);

void checkpoints_write_json(struct json *json, struct checkpoints checkpoints);
