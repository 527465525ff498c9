/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#undef basename
#include_next <libgen.h>
#define basename basename
