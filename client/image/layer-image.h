/* SPDX-License-Identifier: Apache-2.0 */
/* The options of a load that are about an image, where the input is a layer tar. */
#pragma once

#include "base/observer.h"

/* Before the import. Returns 1 if the tag needs layer_image_add(), as the import would give it this machine's
 * platform. */
int layer_image_check(lamina_store *store, const struct lamina_load_options *options,
                      struct observer *observer);

/* Makes and tags an image of `layer`, for the platform in `options`. */
int layer_image_add(lamina_store *store, lamina_layer *layer, const struct lamina_load_options *options);

/* A tag stands for its image, so that gets the labels as well as the layer. */
int layer_image_label(lamina_store *store, const lamina_layer *layer,
                      const struct lamina_load_options *options);
