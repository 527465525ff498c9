/* SPDX-License-Identifier: Apache-2.0 */
/* Text that cannot disturb a terminal, and colour. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "common/utf8.h"

/* Whether a terminal would obey the character instead of showing it: controls, and those that reorder text.
 */
bool text_is_control(uint32_t point);

/* These write controls and malformed bytes as \xNN. The copy is for free(). */
void text_print(FILE *file, const char *text);
char *text_escaped(const char *text);

/* The same on standard output, with a newline. */
void print_line(const char *text);

/* The columns that escaped text takes. */
size_t text_width(const char *text);

/* Whether `file` is a terminal that can move its cursor. */
bool is_terminal(FILE *file);

/* The size of that terminal, else 80 by 24. */
void terminal_size(FILE *file, unsigned *ret_columns, unsigned *ret_rows);

enum style {
        STYLE_PLAIN,
        STYLE_BOLD,
        STYLE_DIM,
        STYLE_RED,
        STYLE_GREEN,
        STYLE_YELLOW,
        STYLE_CYAN,
};

/* The escape sequence for stdout or stderr; empty unless that is a terminal and NO_COLOR is not set. */
const char *style_code(FILE *file, enum style style);
