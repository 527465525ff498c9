/* SPDX-License-Identifier: Apache-2.0 */
/* Aligned columns on standard output. Cells take users' text as it is. */
#pragma once

#include "output/text.h"
#include "util.h"

#define TABLE_COLUMNS_MAX 16

struct cell {
        char *text;
        enum style style;
};

struct table {
        const char *titles[TABLE_COLUMNS_MAX]; /* ">SIZE" aligns right; if the first is "", none is shown */
        struct cell *cells;
        size_t n_cells;
};

/* _cleanup_(table_free) struct table table = { .titles = { "NAME", ">SIZE" } }; */
void table_free(struct table *table);

/* Cells fill the rows from left to right. */
void table_add(struct table *table, const char *text);
void table_addf(struct table *table, const char *format, ...) _printf_(2, 3);
void table_style_last(struct table *table, enum style style);

void table_print(const struct table *table);
