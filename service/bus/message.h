/* SPDX-License-Identifier: Apache-2.0 */
/* What goes into messages. A bus disconnects whoever sends invalid UTF-8 or too much, so both are guarded. */
#pragma once

#include <lamina.h>
#include <stdbool.h>
#include <systemd/sd-bus.h>

#include "common/cleanup.h"

#define LAYERS_PATH LAMINA_BUS_PATH "/layer"
#define OBJECT_PATH_SIZE 64

/* The path of the object `id` below `prefix`, or "/" for 0. Valid to the end of the enclosing block. */
#define OBJECT_PATH(prefix, id) object_path((prefix), (id), (char[OBJECT_PATH_SIZE]){ 0 })
#define LAYER_PATH(id) OBJECT_PATH(LAYERS_PATH, id)
const char *object_path(const char *prefix, uint64_t id, char buffer[static OBJECT_PATH_SIZE]);

/* The reverse: 0 unless `path` is exactly what object_path() gives. */
uint64_t object_path_id(const char *prefix, const char *path);

/* `text`, with control characters and all that is not UTF-8 as \xNN. Valid like OBJECT_PATH(). */
#define PLAIN(text) text_plain((text), (char[LAMINA_PATH_SIZE]){ 0 })
const char *text_plain(const char *text, char buffer[static LAMINA_PATH_SIZE]);

/* Sets the error's name from a negative errno, which it returns. */
int error_set(sd_bus_error *error, int code, const char *format, ...) _printf_(3, 4);

/* Passes on a library call's result, and sets the error if it failed. */
int error_from_library(sd_bus_error *error, int result);

/* Adds to `*used` what a value of `size` bytes takes, and fails once that passes LAMINA_BUS_MESSAGE_MAX. */
int reply_reserve(size_t *used, size_t size, sd_bus_error *error);

/* These append the a{ss} of labels, and the as of tags, of a layer or an image. */
int message_append_labels(sd_bus_message *message, lamina_store *store, uint64_t id, size_t *used,
                          sd_bus_error *error);
int message_append_tags(sd_bus_message *message, lamina_store *store, uint64_t id, size_t *used,
                        sd_bus_error *error);

/* The parameters of an sd_bus_property_get_t, of which most getters need few. */
#define GETTER_PARAMETERS                                                                                    \
        _unused_ sd_bus *bus, _unused_ const char *path, _unused_ const char *interface,                     \
                _unused_ const char *property, sd_bus_message *reply, _unused_ void *userdata,               \
                _unused_ sd_bus_error *error

/* For a property whose offset is that of a char array. */
int property_get_text(GETTER_PARAMETERS);

/* Between these goes the value of one entry of an a{sv}. */
int message_open_entry(sd_bus_message *message, const char *name, const char *signature);
int message_close_entry(sd_bus_message *message);

bool message_is_call_of(sd_bus_message *message, const char *interface, const char *member);

/* Appends the a{sv} of a table's properties. Safe from any thread, if their getters are. */
int message_append_properties(sd_bus_message *message, const sd_bus_vtable *vtable, void *object,
                              sd_bus_error *error);
