/* SPDX-License-Identifier: Apache-2.0 */
#include "output/json.h"

#include <math.h>

#include "output/format.h"
#include "output/text.h"
#include "util.h"

static bool written;

bool json_was_written(void)
{
        return written;
}

static void write_string(const char *text)
{
        putchar_unlocked('"');
        while (*text) {
                uint32_t point;
                size_t length = utf8_decode(text, &point);

                if (length == 0)
                        fputs("\\ufffd", stdout);
                else if (point == '"' || point == '\\')
                        printf("\\%c", *text);
                else if (text_is_control(point))
                        printf("\\u%04" PRIx32, point);
                else
                        for (size_t i = 0; i < length; i++)
                                putchar_unlocked(text[i]);
                text += length > 0 ? length : 1;
        }
        putchar_unlocked('"');
}

static void break_line(const struct json *json)
{
        if (!json->one_line)
                printf("\n%*s", (int) json->depth * 2, "");
}

static void begin_value(struct json *json, const char *key)
{
        written = true;
        if (json->depth > 0) {
                if (json->has_items)
                        putchar(',');
                break_line(json);
        }
        if (key) {
                write_string(key);
                fputs(json->one_line ? ":" : ": ", stdout);
        }
}

static void end_value(struct json *json)
{
        json->has_items = true;
        if (json->depth == 0)
                putchar('\n');
}

static void open_bracket(struct json *json, const char *key, char bracket)
{
        begin_value(json, key);
        putchar(bracket);
        json->depth++;
        json->has_items = false;
}

static void close_bracket(struct json *json, char bracket)
{
        json->depth--;
        if (json->has_items)
                break_line(json);
        putchar(bracket);
        end_value(json);
}

static void write_literal(struct json *json, const char *key, const char *literal)
{
        begin_value(json, key);
        fputs(literal, stdout);
        end_value(json);
}

void json_begin_object(struct json *json, const char *key)
{
        open_bracket(json, key, '{');
}

void json_end_object(struct json *json)
{
        close_bracket(json, '}');
}

void json_begin_array(struct json *json, const char *key)
{
        open_bracket(json, key, '[');
}

void json_end_array(struct json *json)
{
        close_bracket(json, ']');
}

void json_string(struct json *json, const char *key, const char *value)
{
        begin_value(json, key);
        if (value)
                write_string(value);
        else
                fputs("null", stdout);
        end_value(json);
}

void json_number(struct json *json, const char *key, uint64_t value)
{
        char digits[24];

        snprintf(digits, sizeof(digits), "%" PRIu64, value);
        write_literal(json, key, digits);
}

void json_number_or_null(struct json *json, const char *key, uint64_t value, bool known)
{
        if (known)
                json_number(json, key, value);
        else
                write_literal(json, key, "null");
}

void json_real(struct json *json, const char *key, double value)
{
        char digits[32];

        snprintf(digits, sizeof(digits), "%.9g", value);
        write_literal(json, key, isfinite(value) ? digits : "null");
}

void json_bool(struct json *json, const char *key, bool value)
{
        write_literal(json, key, value ? "true" : "false");
}

void json_optional(struct json *json, const char *key, const char *value)
{
        json_string(json, key, value && *value ? value : NULL);
}

void json_id(struct json *json, const char *key, uint64_t id)
{
        char digits[24];

        snprintf(digits, sizeof(digits), "%" PRIu64, id);
        json_string(json, key, id != 0 ? digits : NULL);
}

void json_time(struct json *json, const char *key, uint64_t epoch_usec)
{
        json_string(json, key, epoch_usec != 0 ? FORMAT_TIMESTAMP(epoch_usec) : NULL);
}

void print_result(bool as_json, const char *key, const char *value)
{
        struct json json = {};

        if (!as_json) {
                print_line(value);
                return;
        }
        json_begin_object(&json, NULL);
        json_string(&json, key, value);
        json_end_object(&json);
}
