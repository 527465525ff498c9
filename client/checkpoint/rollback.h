/* SPDX-License-Identifier: Apache-2.0 */
/* Giving an active layer another parent, and an empty upper directory. content/reset.h makes that one step.
 */
#pragma once

#include "core/store.h"

int rollback_layer(lamina_layer *layer, const char *ref);
