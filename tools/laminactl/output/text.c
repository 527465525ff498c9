/* SPDX-License-Identifier: Apache-2.0 */
#include "output/text.h"

#include <locale.h>
#include <sys/ioctl.h>
#include <wchar.h>

#include "util.h"

bool text_is_control(uint32_t point)
{
        return point_is_control(point) || (point >= 0x2028 && point <= 0x202e) ||
               (point >= 0x2066 && point <= 0x2069);
}

/* The bytes at the start of `text` that need no escaping. */
static size_t plain_length(const char *text)
{
        size_t used = 0, length;
        uint32_t point;

        while ((length = utf8_decode(text + used, &point)) > 0 && !text_is_control(point))
                used += length;
        return used;
}

char *text_escaped(const char *text)
{
        char *escaped = allocate(strlen(text) + 1, 4), *end = escaped;

        while (*text) {
                size_t length = plain_length(text);

                end = mempcpy(end, text, length);
                text += length;
                if (*text)
                        end += snprintf(end, 5, "\\x%02x", (unsigned char) *text++);
        }
        return escaped;
}

void text_print(FILE *file, const char *text)
{
        _cleanup_free_ char *escaped = text[plain_length(text)] ? text_escaped(text) : NULL;

        fputs(escaped ? escaped : text, file);
}

void print_line(const char *text)
{
        text_print(stdout, text);
        putchar('\n');
}

/* Loading a locale costs as much as a whole short command, so it waits for text that needs it. */
static size_t character_width(uint32_t point)
{
        static locale_t utf8;
        locale_t previous;
        int width;

        if (point < 0x300)
                return 1;
        if (!utf8)
                utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);

        previous = uselocale(utf8);
        width = wcwidth((wchar_t) point);
        uselocale(previous);
        return width < 0 ? 1 : (size_t) width;
}

size_t text_width(const char *text)
{
        size_t width = 0, length;
        uint32_t point;

        for (; *text && (length = utf8_decode(text, &point)) > 0; text += length)
                width += character_width(point);
        return width;
}

bool is_terminal(FILE *file)
{
        const char *terminal = getenv("TERM");

        return isatty(fileno(file)) && !(terminal && streq(terminal, "dumb"));
}

void terminal_size(FILE *file, unsigned *ret_columns, unsigned *ret_rows)
{
        struct winsize size = {};

        ioctl(fileno(file), TIOCGWINSZ, &size);
        *ret_columns = size.ws_col > 0 ? size.ws_col : 80;
        *ret_rows = size.ws_row > 0 ? size.ws_row : 24;
}

const char *style_code(FILE *file, enum style style)
{
        static const char *const codes[] = {
                [STYLE_PLAIN] = "\033[0m", [STYLE_BOLD] = "\033[1m",   [STYLE_DIM] = "\033[2m",
                [STYLE_RED] = "\033[31m",  [STYLE_GREEN] = "\033[32m", [STYLE_YELLOW] = "\033[33m",
                [STYLE_CYAN] = "\033[36m",
        };
        static int enabled[] = { -1, -1 };
        int *known = &enabled[file == stderr];

        if (*known < 0) {
                const char *no_color = getenv("NO_COLOR");

                *known = is_terminal(file) && !(no_color && *no_color);
        }
        return *known ? codes[style] : "";
}
