/* SPDX-License-Identifier: Apache-2.0 */
/* Checking and copying text that comes from users. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/utf8.h"

/* Whether `text` is UTF-8 without noncharacters, which D-Bus implementations refuse. */
bool text_is_utf8(const char *text);

/* The same, and without control characters. */
bool text_is_plain(const char *text);

/* Copies as much as fits, always with a NUL. */
void text_copy(char *buffer, size_t size, const char *text);

/* What follows `prefix` in `text`, or NULL. */
const char *text_after(const char *text, const char *prefix);
