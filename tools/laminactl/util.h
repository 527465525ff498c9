/* SPDX-License-Identifier: Apache-2.0 */
/* Memory, strings and clocks. */
#pragma once

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/cleanup.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define USEC_PER_SEC UINT64_C(1000000)

static inline bool streq(const char *a, const char *b)
{
        return strcmp(a, b) == 0;
}

/* These exit when memory runs out, which a store survives as it does any other death of a client. */
void *allocate(size_t n, size_t size) __attribute__((returns_nonnull));
char *format_string(const char *format, ...) _printf_(1, 2) __attribute__((returns_nonnull));
void *array_grow(void *array, size_t n, size_t size) __attribute__((returns_nonnull));

/* Adds a zeroed item to an array that has only ever grown this way, and gives its address. */
#define ARRAY_APPEND(array, n) ((array) = array_grow(array, n, sizeof(*(array))), &(array)[(n)++])
#define ARRAY_SORT(array, n, compare) ((n) > 1 ? qsort(array, n, sizeof(*(array)), compare) : (void) 0)

uint64_t now_usec(clockid_t clock);

/* For a name that nobody else will choose. */
uint64_t unique_number(void);
