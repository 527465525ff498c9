/* SPDX-License-Identifier: Apache-2.0 */
/* A layer's changes: listing them, committing them, and exporting a layer as a tar. */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

LAMINA_END_DECLS
