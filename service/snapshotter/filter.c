/* SPDX-License-Identifier: Apache-2.0 */
#include "filter.h"

#define PCRE2_CODE_UNIT_WIDTH 8

#include <errno.h>
#include <pcre2.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "common/cleanup.h"
#include "quoted.h"

#define SPACES " \t\n\v\f\r"
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum test {
        TEST_PRESENT,
        TEST_EQUAL,
        TEST_DIFFERENT,
        TEST_MATCHES,
};

struct selector {
        struct selector *next;
        bool is_last; /* of its filter */
        enum test test;
        const char *field;
        const char *label; /* the rest of the field's path */
        const char *value;
        pcre2_code *regex;
};

struct filter {
        bool passes_all;
        struct selector *selectors;
        char *strings;
        pcre2_match_data *match;
        int workspace[4096];
};

struct parser {
        const char *in;
        char *out; /* in the filter's strings */
        struct selector **tail;
        struct filter_error *error;
};

static int fail(struct parser *parser, const char *reason)
{
        snprintf(parser->error->reason, sizeof(parser->error->reason), "%s", reason);
        return -EINVAL;
}

static char peek(struct parser *parser)
{
        parser->in += strspn(parser->in, SPACES);
        return *parser->in;
}

static bool take(struct parser *parser, const char *token)
{
        if (!peek(parser) || strncmp(parser->in, token, strlen(token)) != 0)
                return false;

        parser->in += strlen(token);
        return true;
}

static int copy_quoted(struct parser *parser)
{
        const char *reason = quoted_read(&parser->in, &parser->out);

        return reason ? fail(parser, reason) : 0;
}

static int copy_plain(struct parser *parser, size_t length, const char *reason_if_empty)
{
        if (length == 0)
                return fail(parser, reason_if_empty);

        parser->out = mempcpy(parser->out, parser->in, length);
        parser->in += length;
        return 0;
}

static int copy_field(struct parser *parser)
{
        if (peek(parser) == '"')
                return copy_quoted(parser);

        return copy_plain(parser, strspn(parser->in, WORD), "expected a field");
}

static int parse_path(struct parser *parser, struct selector *selector)
{
        selector->field = parser->out;
        if (copy_field(parser) < 0)
                return -EINVAL;
        *parser->out++ = '\0';

        /* A label's key may have dots without being quoted. */
        selector->label = parser->out;
        for (bool first = true; take(parser, "."); first = false) {
                if (!first)
                        *parser->out++ = '.';
                if (copy_field(parser) < 0)
                        return -EINVAL;
        }
        *parser->out++ = '\0';
        return 0;
}

static int parse_value(struct parser *parser, struct selector *selector)
{
        char first = peek(parser);
        int r;

        selector->value = parser->out;
        if (first == '"' || ((first == '/' || first == '|') && selector->test == TEST_MATCHES))
                r = copy_quoted(parser);
        else if (first && strchr("/|=!~.", first))
                r = fail(parser, "this value needs double quotes");
        else
                r = copy_plain(parser, strcspn(parser->in, "," SPACES), "expected a value");

        *parser->out++ = '\0';
        return r;
}

/* PCRE2 reads the syntax of Go's regular expressions, which POSIX's lack much of. */
static int compile(struct parser *parser, struct selector *selector)
{
        PCRE2_SIZE offset;
        int code;

        selector->regex = pcre2_compile((PCRE2_SPTR) selector->value, PCRE2_ZERO_TERMINATED,
                                        PCRE2_UTF | PCRE2_DOLLAR_ENDONLY, &code, &offset, NULL);
        if (selector->regex)
                return 0;

        pcre2_get_error_message(code, (PCRE2_UCHAR *) parser->error->reason, sizeof(parser->error->reason));
        return -EINVAL;
}

static int parse_selector(struct parser *parser, struct selector *selector)
{
        if (parse_path(parser, selector) < 0)
                return -EINVAL;

        if (take(parser, "=="))
                selector->test = TEST_EQUAL;
        else if (take(parser, "!="))
                selector->test = TEST_DIFFERENT;
        else if (take(parser, "~="))
                selector->test = TEST_MATCHES;
        else if (peek(parser) == ',' || !peek(parser))
                return 0;
        else
                return fail(parser, "expected ==, != or ~=");

        if (parse_value(parser, selector) < 0)
                return -EINVAL;
        return selector->test == TEST_MATCHES ? compile(parser, selector) : 0;
}

static int parse_selectors(struct parser *parser)
{
        struct selector *selector;

        do {
                selector = calloc(1, sizeof(*selector));
                if (!selector)
                        return -ENOMEM;
                *parser->tail = selector;
                parser->tail = &selector->next;

                if (parse_selector(parser, selector) < 0)
                        return -EINVAL;
        } while (take(parser, ","));

        selector->is_last = true;
        return peek(parser) ? fail(parser, "expected a comma") : 0;
}

int filter_parse(char *const *texts, size_t n_texts, struct filter **ret, struct filter_error *error)
{
        _cleanup_(filter_freep) struct filter *filter = calloc(1, sizeof(*filter));
        struct parser parser = { .error = error };
        size_t length = 1;

        if (!filter)
                return -ENOMEM;

        /* At worst, one letter is a whole selector, and becomes itself and two NULs. */
        for (size_t i = 0; i < n_texts; i++)
                length += strlen(texts[i]);
        filter->strings = calloc(3, length);
        filter->match = pcre2_match_data_create(1, NULL);
        if (!filter->strings || !filter->match)
                return -ENOMEM;

        filter->passes_all = n_texts == 0;
        parser.out = filter->strings;
        parser.tail = &filter->selectors;
        for (size_t i = 0; i < n_texts; i++) {
                int r;

                if (!texts[i][0]) {
                        filter->passes_all = true;
                        continue;
                }

                parser.in = texts[i];
                r = parse_selectors(&parser);
                if (r < 0) {
                        error->index = i;
                        error->offset = (size_t) (parser.in - texts[i]);
                        return r;
                }
        }

        *ret = TAKE_PTR(filter);
        return 0;
}

void filter_freep(struct filter **filter)
{
        struct selector *next;

        if (!*filter)
                return;

        for (struct selector *selector = (*filter)->selectors; selector; selector = next) {
                next = selector->next;
                pcre2_code_free(selector->regex);
                free(selector);
        }
        pcre2_match_data_free((*filter)->match);
        free((*filter)->strings);
        free(*filter);
}

/* NULL where the snapshot has no such field. */
static const char *select_value(const struct selector *selector, const Wire__Info *info)
{
        if (strcmp(selector->field, "name") == 0)
                return info->name;
        if (strcmp(selector->field, "parent") == 0)
                return info->parent;
        if (strcmp(selector->field, "kind") == 0)
                return info->kind == WIRE__KIND__VIEW     ? "view"
                       : info->kind == WIRE__KIND__ACTIVE ? "active"
                                                          : "committed";
        if (strcmp(selector->field, "labels") == 0)
                for (size_t i = 0; i < info->n_labels; i++)
                        if (strcmp(info->labels[i]->key, selector->label) == 0)
                                return info->labels[i]->value;
        return NULL;
}

/* Like Go's, this matcher does not backtrack. */
static int match_regex(struct filter *filter, const pcre2_code *regex, const char *value)
{
        int r = pcre2_dfa_match(regex, (PCRE2_SPTR) value, PCRE2_ZERO_TERMINATED, 0, PCRE2_DFA_SHORTEST,
                                filter->match, NULL, filter->workspace, ELEMENTSOF(filter->workspace));

        return r >= 0 ? 1 : r == PCRE2_ERROR_NOMATCH ? 0 : -E2BIG;
}

static int match_selector(struct filter *filter, const struct selector *selector, const Wire__Info *info)
{
        const char *value = select_value(selector, info);

        switch (selector->test) {
        case TEST_EQUAL:
                return value && strcmp(value, selector->value) == 0;
        case TEST_DIFFERENT:
                return strcmp(value ?: "", selector->value) != 0;
        case TEST_MATCHES:
                return match_regex(filter, selector->regex, value ?: "");
        default:
                return value != NULL;
        }
}

int filter_match(struct filter *filter, const Wire__Info *info)
{
        int r = 1;

        if (filter->passes_all)
                return 1;

        for (const struct selector *selector = filter->selectors; selector; selector = selector->next) {
                if (r > 0)
                        r = match_selector(filter, selector, info);
                if (r < 0 || (r > 0 && selector->is_last))
                        return r;
                if (selector->is_last)
                        r = 1;
        }
        return 0;
}
