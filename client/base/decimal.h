/* SPDX-License-Identifier: Apache-2.0 */
/* Numbers in text that comes from outside: digits alone, and few enough that a sum of two fits 63 bits. */
#pragma once

#include <stdint.h>

/* Returns what follows a number and the character `end`, or NULL. `text` may be NULL, so calls can nest. */
const char *decimal_read(const char *text, char end, uint64_t *ret);
