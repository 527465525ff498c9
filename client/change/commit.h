/* SPDX-License-Identifier: Apache-2.0 */
/* A commit is an import of the tar of the changes, so it is as safe against a crash, and exports alike. */
#pragma once

#include "core/store.h"

int commit_layer(lamina_layer *layer, const struct lamina_commit_options *options, lamina_layer **ret,
                 uint64_t *ret_image_id);
