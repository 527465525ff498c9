/* SPDX-License-Identifier: Apache-2.0 */
/* Reading UTF-8, whatever the locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns the length of the character at `text`, or 0 if it is malformed. */
size_t utf8_decode(const char *text, uint32_t *ret);

static inline bool point_is_control(uint32_t point)
{
        return point < 0x20 || (point >= 0x7f && point <= 0x9f);
}

/* D-Bus implementations refuse these. */
static inline bool point_is_noncharacter(uint32_t point)
{
        return (point >= 0xfdd0 && point <= 0xfdef) || (point & 0xfffe) == 0xfffe;
}

/* Copies as much as fits, with those and what is malformed as \xNN. Returns the length; `size` is at least 1.
 */
size_t utf8_escape(char *buffer, size_t size, const char *text);
