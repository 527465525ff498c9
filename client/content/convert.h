/* SPDX-License-Identifier: Apache-2.0 */
/* Bringing the layers that a store has into the form that it is set to, while they are in use. */
#pragma once

#include "core/store.h"

int convert_store(lamina_store *store, const struct lamina_convert_options *options,
                  struct lamina_convert_result *result);

/* Deletes each layer's second form unless something may be using it. Gives the number that stay. */
int convert_tidy(lamina_store *store, uint64_t *ret_n_kept);
