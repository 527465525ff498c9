/* SPDX-License-Identifier: Apache-2.0 */
/* Reaching what another client of the store has mounted in a mount namespace of its own, as a job does. */
#pragma once

#include "core/store.h"

/* Steps through the processes that hold an entry, from a zeroed cursor. Returns 0 at the end. */
pid_t abroad_next_holder(const lamina_store *store, slot_id id, struct hold_cursor *cursor);

/*
 * Returns an O_PATH descriptor of the directory `path`, absolute or from layers/, as that process sees it.
 * The caller checks that it is the one that it wants. Sets no message.
 */
int abroad_open(const lamina_store *store, pid_t pid, const char *path);

/* Returns a detached copy of the mount whose root `fd` is, in the namespace of `pid`. Sets no message. */
int abroad_clone(pid_t pid, int fd);
