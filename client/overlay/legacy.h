/* SPDX-License-Identifier: Apache-2.0 */
/* Making an overlay before Linux 6.8, where all options must fit in one page. */
#pragma once

#include "overlay/kernel.h"

int legacy_create(const lamina_store *store, const struct overlay *overlay);
