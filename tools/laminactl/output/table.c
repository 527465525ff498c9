/* SPDX-License-Identifier: Apache-2.0 */
#include "output/table.h"

#include <stdarg.h>
#include <sys/param.h>

/* One very long name pushes only its own row out of line. */
#define COLUMN_WIDTH_MAX 80
#define GAP 2

struct layout {
        size_t n_columns;
        size_t widths[TABLE_COLUMNS_MAX];
        bool right[TABLE_COLUMNS_MAX];
};

void table_free(struct table *table)
{
        for (size_t i = 0; i < table->n_cells; i++)
                free(table->cells[i].text);
        free(table->cells);
}

void table_add(struct table *table, const char *text)
{
        ARRAY_APPEND(table->cells, table->n_cells)->text = text_escaped(text);
}

void table_addf(struct table *table, const char *format, ...)
{
        _cleanup_free_ char *text = NULL;
        va_list arguments;

        va_start(arguments, format);
        if (vasprintf(&text, format, arguments) < 0)
                text = NULL;
        va_end(arguments);
        table_add(table, text ? text : "?");
}

void table_style_last(struct table *table, enum style style)
{
        table->cells[table->n_cells - 1].style = style;
}

static void print_row(const struct layout *layout, const struct cell *cells)
{
        size_t owed = 0; /* spaces, written only if text follows */

        for (size_t i = 0; i < layout->n_columns; i++) {
                size_t padding = layout->widths[i] - MIN(text_width(cells[i].text), layout->widths[i]);
                bool styled = cells[i].style != STYLE_PLAIN;

                owed += layout->right[i] ? padding : 0;
                if (*cells[i].text) {
                        printf("%*s%s%s%s", (int) owed, "", styled ? style_code(stdout, cells[i].style) : "",
                               cells[i].text, styled ? style_code(stdout, STYLE_PLAIN) : "");
                        owed = 0;
                }
                owed += (layout->right[i] ? 0 : padding) + GAP;
        }
        putchar('\n');
}

void table_print(const struct table *table)
{
        struct cell titles[TABLE_COLUMNS_MAX] = {};
        struct layout layout = {};
        size_t n;

        for (n = 0; n < TABLE_COLUMNS_MAX && table->titles[n]; n++) {
                layout.right[n] = table->titles[n][0] == '>';
                titles[n] = (struct cell){ (char *) table->titles[n] + layout.right[n], STYLE_BOLD };
                layout.widths[n] = strlen(titles[n].text);
        }
        layout.n_columns = n;
        if (n == 0)
                return;

        for (size_t i = 0; i < table->n_cells; i++) {
                size_t width = text_width(table->cells[i].text);

                if (width <= COLUMN_WIDTH_MAX)
                        layout.widths[i % n] = MAX(layout.widths[i % n], width);
        }

        if (*titles[0].text)
                print_row(&layout, titles);
        for (size_t i = 0; i + n <= table->n_cells && !ferror(stdout); i += n)
                print_row(&layout, table->cells + i);
}
