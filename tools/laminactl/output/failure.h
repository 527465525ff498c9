/* SPDX-License-Identifier: Apache-2.0 */
/* A command's failure as JSON, with a code for programs. */
#pragma once

#include <stdbool.h>

#define FAILURE_USAGE (-1)

/* Keeps the first failure. `error` is a positive errno, FAILURE_USAGE, or 0 for no known cause. */
void failure_note(int error, const char *message);

/*
 * Prints that failure, if there was one, as the last output of all. It goes to standard error where standard
 * output has a document already, or is `taken` by something else.
 */
void failure_print(bool taken);
