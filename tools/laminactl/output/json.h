/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Writing JSON to standard output. Start from `struct json json = {};`. `key` is NULL at the top and inside
 * an array. A newline follows each finished document.
 *
 * It streams, so that a list of a million layers takes no memory, and no command waits for jansson to load.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct json {
        bool one_line; /* for streams of documents */
        bool has_items;
        unsigned depth;
};

void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

/* Takes any bytes, and writes those that are not UTF-8 as U+FFFD. NULL gives null. */
void json_string(struct json *json, const char *key, const char *value);
void json_number(struct json *json, const char *key, uint64_t value);
void json_number_or_null(struct json *json, const char *key, uint64_t value, bool known);
void json_real(struct json *json, const char *key, double value);
void json_bool(struct json *json, const char *key, bool value);

/* These give null for "" or 0. An id is a string, since many readers round numbers past 53 bits. */
void json_optional(struct json *json, const char *key, const char *value);
void json_id(struct json *json, const char *key, uint64_t id);
void json_time(struct json *json, const char *key, uint64_t epoch_usec);

bool json_was_written(void);

/* A command's one result: the value on a line, or with --json an object that has it under `key`. */
void print_result(bool as_json, const char *key, const char *value);
