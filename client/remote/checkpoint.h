/* SPDX-License-Identifier: Apache-2.0 */
/* Stand-ins for the calls in checkpoint.h. */
#pragma once

#include "core/store.h"

int remote_checkpoint(lamina_layer *layer, const struct lamina_checkpoint_options *options,
                      lamina_layer **ret, uint64_t *ret_image_id);
int remote_fork(lamina_layer *layer, const char *const *names, size_t n_names,
                const struct lamina_fork_options *options, lamina_layer **ret, uint64_t *ret_image_id);
int remote_rollback(lamina_layer *layer, const char *ref);
