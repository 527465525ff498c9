/* SPDX-License-Identifier: Apache-2.0 */
/* Listing what a layer changes in the layers below it. */
#pragma once

#include "core/store.h"

int diff_layer(lamina_layer *layer, lamina_change_fn visit, void *userdata);
