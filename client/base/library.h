/* SPDX-License-Identifier: Apache-2.0 */
/* The libraries that liblamina loads when it first needs them; see common/lazy.h. */
#pragma once

#include "base/error.h"
#include "common/lazy.h"

/* As lazy_load(), and sets the error message. */
static inline int library_load(struct lazy_library *library)
{
        char error[LAZY_ERROR_SIZE];
        int r = lazy_load(library, error);

        return r < 0 ? error_set(r, "%s", error) : 0;
}

/* Defines the pointers, and `int loader(void)`. */
#define LIBRARY_LOADER(loader, soname, FUNCTIONS)                                                            \
        LAZY_LIBRARY(loader##_library, soname, FUNCTIONS)                                                    \
        int loader(void)                                                                                     \
        {                                                                                                    \
                return library_load(&loader##_library);                                                      \
        }
