/* SPDX-License-Identifier: Apache-2.0 */
/* Reading a call's arguments, above all the a{sv} of options with which most methods end. */
#pragma once

#include "bus/call.h"

struct bus_option {
        const char *name;
        const char *signature;
        int (*read)(struct call *call, const struct bus_option *option);
        void *value;
        void *extra; /* an array's size_t count, or the flags in which a number shows that it was given */
        uint64_t flag;
};

int option_read_flag(struct call *call, const struct bus_option *option);
int option_read_basic(struct call *call, const struct bus_option *option);
int option_read_texts(struct call *call, const struct bus_option *option);
int option_read_labels(struct call *call, const struct bus_option *option);
int option_read_id_map(struct call *call, const struct bus_option *option);
int option_read_init_files(struct call *call, const struct bus_option *option);

/* clang-format off */
#define OPTION_FLAG(name, flags, flag) { name, "b", option_read_flag, &(flags), NULL, flag }
#define OPTION_SWITCH(name, integer) { name, "b", option_read_basic, &(integer), NULL, 0 }
#define OPTION_NUMBER(name, number) { name, "t", option_read_basic, &(number), NULL, 0 }
#define OPTION_FLAGGED_NUMBER(name, number, flags, flag) { name, "t", option_read_basic, &(number), &(flags), flag }
#define OPTION_FD(name, fd) { name, "h", option_read_basic, &(fd), NULL, 0 }
#define OPTION_TEXT(name, text) { name, "s", option_read_basic, &(text), NULL, 0 }
#define OPTION_TEXTS(name, array, n) { name, "as", option_read_texts, &(array), &(n), 0 }
#define OPTION_LABELS(name, array, n) { name, "a{ss}", option_read_labels, &(array), &(n), 0 }
#define OPTION_ID_MAP(name, array, n) { name, "a(uuu)", option_read_id_map, &(array), &(n), 0 }
#define OPTION_INIT_FILES(name, array, n) { name, "a(suay)", option_read_init_files, &(array), &(n), 0 }
/* clang-format on */

/*
 * Reads the options in `table`, which ends with an empty entry or is NULL, and those that all methods take.
 * Sets `call->store`. Strings and arrays last until the method returns.
 */
int call_read_options(struct call *call, const struct bus_option *table);

/* For a method that takes a ref and options, and no more. */
int call_read_ref(struct call *call, const char **ret_ref, const struct bus_option *table);

/* Reads a descriptor, owned by the message, of a file or a pipe that is open for O_RDONLY or O_WRONLY. */
int call_read_stream(struct call *call, int access, int *ret_fd);
