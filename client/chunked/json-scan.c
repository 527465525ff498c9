/* SPDX-License-Identifier: Apache-2.0 */
#include "chunked/json-scan.h"

#include <string.h>

#include "base/error.h"
#include "chunked/format.h"

#define READ_SIZE (128 << 10)
#define WORD_MAX 64 /* of a number, or true, false or null */

void json_scan_done(struct json_scan *scan)
{
        buffer_free(&scan->text);
}

static int not_json(void)
{
        return error_set(-EBADMSG, "it is not the JSON that it should be");
}

/* Returns 1 with more text, or 0 at the end. */
static int refill(struct json_scan *scan)
{
        char *room = buffer_extend(&scan->text, READ_SIZE);
        ssize_t n;

        if (!room)
                return error_oom();

        do
                n = observer_progress(scan->observer, "resolve", "", 0, 0)
                            ?: scan->source->read(scan->source, room, READ_SIZE);
        while (n == -EAGAIN);
        if (n < 0)
                return (int) n;

        scan->text.size -= READ_SIZE - n;
        room[n] = '\0';
        return n > 0;
}

static bool is_blank(char c)
{
        return c == ',' || c == ':' || c == '\n' || c == ' ' || c == '\t' || c == '\r';
}

int json_scan_more(struct json_scan *scan)
{
        for (;;) {
                size_t n = 0;
                int r;

                while (n < scan->text.size && is_blank(scan->text.data[n]))
                        n++;
                buffer_consume(&scan->text, n);
                if (scan->text.size > 0)
                        return 1;

                r = refill(scan);
                if (r <= 0)
                        return r;
        }
}

/* Returns the first character of what follows. */
static int peek(struct json_scan *scan)
{
        const int r = json_scan_more(scan);

        return r > 0 ? (uint8_t) scan->text.data[0] : r < 0 ? r : not_json();
}

/* Lends a value that has neither quotes nor brackets, and returns its length. */
static int take_word(struct json_scan *scan, const char **ret)
{
        size_t length;
        int r = 1;

        while (scan->text.size <= WORD_MAX && r > 0)
                r = refill(scan);
        if (r < 0)
                return r;

        length = strspn(scan->text.data, "0123456789+-.Eaeflnrstu");
        if (length == 0 || length > WORD_MAX)
                return not_json();

        *ret = scan->text.data;
        buffer_consume(&scan->text, length);
        return (int) length;
}

static int take_null(struct json_scan *scan)
{
        const char *word = NULL;
        const int r = take_word(scan, &word);

        return r < 0 ? r : r == 4 && memcmp(word, "null", 4) == 0 ? 0 : not_json();
}

int json_scan_enter(struct json_scan *scan, char bracket)
{
        const int r = peek(scan);

        if (r != bracket)
                return r < 0 ? r : take_null(scan);

        buffer_consume(&scan->text, 1);
        return 1;
}

static int leave_at(struct json_scan *scan, char bracket)
{
        const int r = peek(scan);

        if (r != bracket)
                return r < 0 ? r : 1;

        buffer_consume(&scan->text, 1);
        return 0;
}

int json_scan_element(struct json_scan *scan)
{
        return leave_at(scan, ']');
}

int json_scan_member(struct json_scan *scan, const char **ret_key)
{
        int r = leave_at(scan, '}');

        if (r <= 0)
                return r;

        r = json_scan_string(scan, ret_key);
        return r < 0 ? r : 1;
}

/* The string's opening quote ends the search. */
static bool is_escaped(const char *quote)
{
        const char *start = quote;

        while (start[-1] == '\\')
                start--;
        return (quote - start) % 2 != 0;
}

int json_scan_string(struct json_scan *scan, const char **ret)
{
        struct buffer *text = &scan->text;
        int r = peek(scan);

        *ret = "";
        if (r != '"')
                return r < 0 ? r : take_null(scan);

        for (size_t searched = 1;;) {
                char *quote = memchr(text->data + searched, '"', text->size - searched);

                searched = quote ? (size_t) (quote + 1 - text->data) : text->size;
                if (searched > CHUNKED_STRING_MAX)
                        return error_set(-EFBIG, "it has a string of more than %d MiB",
                                         CHUNKED_STRING_MAX >> 20);

                if (quote && !is_escaped(quote)) {
                        *quote = '\0';
                        *ret = text->data + 1;
                        buffer_consume(text, searched);
                        return (int) searched - 2;
                }

                r = quote ? 1 : refill(scan);
                if (r <= 0)
                        return r < 0 ? r : not_json();
        }
}

int json_scan_number(struct json_scan *scan, uint64_t *ret)
{
        const char *word = NULL;
        uint64_t number = 0;
        int r = peek(scan);

        if (r >= 0)
                r = take_word(scan, &word);
        if (r < 0)
                return r;

        for (int i = 0; i < r; i++) {
                if (i == 18 || word[i] < '0' || word[i] > '9')
                        return not_json();
                number = number * 10 + (word[i] - '0');
        }

        *ret = number;
        return 0;
}

int json_scan_skip(struct json_scan *scan)
{
        uint64_t depth = 0;

        do {
                const char *ignored;
                int r = peek(scan);

                if (r == '{' || r == '[' || (depth > 0 && (r == '}' || r == ']'))) {
                        depth = r == '{' || r == '[' ? depth + 1 : depth - 1;
                        buffer_consume(&scan->text, 1);
                } else if (r >= 0) {
                        r = r == '"' ? json_scan_string(scan, &ignored) : take_word(scan, &ignored);
                }
                if (r < 0)
                        return r;
        } while (depth > 0);
        return 0;
}
