/* SPDX-License-Identifier: Apache-2.0 */
/* Making an overlay before Linux 6.8, where all options must fit in one page. */
#pragma once

#include "kernel/overlay.h"

int overlay_legacy_create(const struct overlay *overlay);
