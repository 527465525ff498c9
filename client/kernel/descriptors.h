/* SPDX-License-Identifier: Apache-2.0 */
/* Finding the processes that have a file open. Slow: it searches /proc, as far as this process may. */
#pragma once

/*
 * Calls `visit` for each descriptor of a file that is or was named `name`, until that returns non-zero, and
 * returns that. `path` is /proc/PID/fd/NUMBER.
 */
int descriptors_each(const char *name, int (*visit)(void *userdata, int pid, int number, const char *path),
                     void *userdata);
