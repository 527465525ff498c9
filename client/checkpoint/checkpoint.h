/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A checkpoint is an image whose top layer holds the changes since the previous one, and lies on that one's.
 * The active layer itself is only read. So a checkpoint needs no lock, and is as safe against a crash as an
 * import.
 */
#pragma once

#include "core/store.h"

/* Gives handles on the image's top layer and on the image. Adds no error prefix. */
int checkpoint_take(lamina_layer *layer, const struct lamina_checkpoint_options *options,
                    lamina_layer **ret_top, lamina_layer **ret_image);

int checkpoint_layer(lamina_layer *layer, const struct lamina_checkpoint_options *options, lamina_layer **ret,
                     uint64_t *ret_image_id);
