/* SPDX-License-Identifier: Apache-2.0 */
/* Importing and exporting whole images, as OCI layouts and docker archives. */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

LAMINA_END_DECLS
