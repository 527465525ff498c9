/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A partial pull: a zstd:chunked layer's tar, put together from its tar-split, the files that the store has,
 * and the others, which are fetched. It is imported as any tar is. So a file is linked only after it has been
 * compared, and is filed under the digest that it really has, and the layer is named only if the DiffID is
 * right.
 */
#pragma once

#include "image/manifest.h"
#include "registry/endpoint.h"

/* As an origin's `open_partial`. */
int partial_open(lamina_store *store, struct endpoint *endpoints, const struct manifest_layer *layer,
                 struct blob_reader **ret);
