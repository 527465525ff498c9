/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A program may run with descriptors 0 to 2 closed. A file that took such a number would get the program's
 * messages, so they are filled with stand-ins: to reading, writing and exec, those are as closed as before.
 */
#pragma once

#include <stdbool.h>

#include "common/cleanup.h"

/* Fills those that are closed, for good. Returns a bit for each. For the start of main(). */
unsigned stdio_fill(void);

bool stdio_guard_begin(void);
void stdio_guard_end(const bool *begun);

/*
 * For the library, which leaves a program's descriptors as it found them: fills them to the end of the
 * enclosing block, for all threads. That costs a system call, so the fastest calls have it only where they
 * open a file.
 */
#define GUARD_STDIO() _cleanup_(stdio_guard_end) _unused_ bool stdio_guarded_ = stdio_guard_begin()

/*
 * Takes the result of an open(), and returns one that is not below 3. For where a guard is too much, and for
 * a store's lasting descriptors: a guard misses a number that another thread has for a moment.
 */
int stdio_move_above(int fd);
