/* SPDX-License-Identifier: Apache-2.0 */
/* Finding a store through its service. */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

LAMINA_END_DECLS
