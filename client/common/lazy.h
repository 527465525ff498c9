/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Loading a library when it is first needed, since linking them all would make every process start several
 * times as slowly. A user lists the functions, and calls each through `sym_NAME`:
 *
 *     #define ZSTD_FUNCTIONS(X) X(ZSTD_createDStream) X(ZSTD_freeDStream)
 *     ZSTD_FUNCTIONS(LAZY_DECLARE)                       in a header, if several files need them
 *     LAZY_LIBRARY(zstd_library, "libzstd.so.1", ZSTD_FUNCTIONS)
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

struct lazy_symbol {
        const char *name;
        void *pointer; /* to the function pointer */
};

struct lazy_library {
        const char *soname;
        const struct lazy_symbol *symbols;
        atomic_bool loaded;
};

#define LAZY_ERROR_SIZE 512

/* Sets the pointers, unless they are set. A failure, such as -ELIBACC, leaves a message in `error`. */
int lazy_load(struct lazy_library *library, char error[static LAZY_ERROR_SIZE]);

#define LAZY_DECLARE(name) extern __typeof__(name) *sym_##name;
#define LAZY_DEFINE(name) __typeof__(name) *sym_##name;
#define LAZY_SYMBOL(name) { #name, (void *) &sym_##name },

/* Defines the pointers, and `struct lazy_library name`. */
#define LAZY_LIBRARY(name, file, FUNCTIONS)                                                                  \
        FUNCTIONS(LAZY_DEFINE)                                                                               \
        static const struct lazy_symbol name##_symbols[] = { FUNCTIONS(LAZY_SYMBOL){ NULL, NULL } };         \
        struct lazy_library name = { .soname = (file), .symbols = name##_symbols };
