/* SPDX-License-Identifier: Apache-2.0 */
/* Checking and repairing a store. */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

LAMINA_END_DECLS
