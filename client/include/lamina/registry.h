/* SPDX-License-Identifier: Apache-2.0 */
/* Pulling images from an OCI registry, and pushing them to one. */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

LAMINA_END_DECLS
