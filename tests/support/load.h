/* SPDX-License-Identifier: Apache-2.0 */
/* Sizes that are only for load. */
#pragma once

#include <stdlib.h>

/* tools/check-kernels asks for the smaller one: its guests are slow, and have one processor. */
static inline unsigned load_size(unsigned usual, unsigned emulated)
{
        return getenv("LAMINA_TEST_EMULATED") ? emulated : usual;
}
