/* SPDX-License-Identifier: Apache-2.0 */
/* Messages on standard error. They take users' text as it is, and make it safe for a terminal. */
#pragma once

#include "cli/command.h"
#include "util.h"

void message_print(const char *kind, const char *format, ...) _printf_(2, 3);
void message_failure(int error, const char *format, ...) _printf_(2, 3);
void message_usage(const struct cli *cli, const char *format, ...) _printf_(2, 3);

#define note(...) message_print("", __VA_ARGS__)
#define warn(...) message_print("warning: ", __VA_ARGS__)

/* These give the exit status: `return fail("cannot ...");`. An errno may have either sign. */
#define fail(...) (message_failure(0, __VA_ARGS__), failure_status())
#define fail_errno(error, ...) (message_failure(error, __VA_ARGS__), failure_status())
#define fail_library() fail("%s", lamina_last_error())
#define fail_usage(cli, ...) (message_usage(cli, __VA_ARGS__), usage_status())

/* Functions, so that a caller may drop the value without a warning. */
static inline int failure_status(void)
{
        return EXIT_FAILURE;
}

static inline int usage_status(void)
{
        return EXIT_USAGE;
}

/* Whether a message was left out because it only said that nobody reads standard output any more. */
bool reader_left(void);
