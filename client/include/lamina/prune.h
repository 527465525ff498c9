/* SPDX-License-Identifier: Apache-2.0 */
/* Keeping a store within its disk. */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

LAMINA_END_DECLS
