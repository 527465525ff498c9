/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One user namespace for a store's jobs, and for the commands that run beside them: from any other, a job's
 * mounts cannot be reached. No process keeps it. Each job's front holds a POSIX lock on the store's
 * directory, and the kernel tells a newcomer the pid of one that does.
 */
#pragma once

#include <stdbool.h>

/* As user_namespace_enter(). `root` is the store's directory, and may be NULL. */
int shared_namespace_enter(const char *root, bool is_job);
