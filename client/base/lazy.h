/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Loading a library when it is first needed, since linking them all would make every process start several
 * times as slowly. A user lists the functions, and calls each through `sym_NAME`:
 *
 *     #define ZSTD_FUNCTIONS(X) X(ZSTD_createDStream) X(ZSTD_freeDStream)
 *     ZSTD_FUNCTIONS(LAZY_DECLARE)                       in a header, if several files need them
 *     LAZY_LIBRARY(zstd_load, "libzstd.so.1", ZSTD_FUNCTIONS)
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

struct lazy_symbol {
        const char *name;
        void *pointer; /* to the function pointer */
};

int lazy_load(atomic_bool *loaded, const char *soname, const struct lazy_symbol *symbols);

#define LAZY_DECLARE(name) extern __typeof__(name) *sym_##name;
#define LAZY_DEFINE(name) __typeof__(name) *sym_##name;
#define LAZY_SYMBOL(name) { #name, (void *) &sym_##name },

/* Defines the pointers, and `int loader(void)`, which sets the error message if it fails. */
#define LAZY_LIBRARY(loader, soname, FUNCTIONS)                                                              \
        FUNCTIONS(LAZY_DEFINE)                                                                               \
        int loader(void)                                                                                     \
        {                                                                                                    \
                static const struct lazy_symbol symbols[] = { FUNCTIONS(LAZY_SYMBOL){ NULL, NULL } };        \
                static atomic_bool loaded;                                                                   \
                return lazy_load(&loaded, soname, symbols);                                                  \
        }
