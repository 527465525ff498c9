/* SPDX-License-Identifier: Apache-2.0 */
/* Whether this process can mount the shared form. No version tells, so a tiny layer is mounted and read. */
#pragma once

#include "core/store.h"

/* -EOPNOTSUPP, with the reason, if it cannot. Writes nothing to the store, which need not exist yet. */
int probe_shared_form(void);

/* Returns 1 if it can, and 0 if not. The segment remembers a success, for all clients. */
int probe_store(const lamina_store *store);

/*
 * Where it can, whether a file can also arrive through a gate. That overlayfs tries each data-only layer in
 * turn is what it does, and not what it promises.
 */
int probe_gate(const lamina_store *store);
