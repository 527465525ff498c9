/* SPDX-License-Identifier: Apache-2.0 */
/* Naming the process that is in the way. */
#pragma once

#include "core/store.h"

/* "pid 12 (dockerd)" and so on, for those who have the lock file locked. Slow: it searches /proc. */
void lock_holders_of_lock_file(const lamina_store *store, char *buffer, size_t size);

/* A process cannot look into those of other user namespaces. So a rootless client locks a byte that tells its
 * pid. */
void lock_holder_show_pid(const lamina_store *store);

const char *operation_name(enum operation operation);

/* The same for the lock on the store's directory, which is held while a setting is changed. */
void lock_holders_of_root(const lamina_store *store, char *buffer, size_t size);
