/* SPDX-License-Identifier: Apache-2.0 */
/* A fork is a checkpoint, and an ordinary create on it. */
#pragma once

#include "core/store.h"

int fork_layer(lamina_layer *layer, const char *const *names, size_t n_names,
               const struct lamina_fork_options *options, lamina_layer **ret, uint64_t *ret_image_id);
