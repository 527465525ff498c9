/* SPDX-License-Identifier: Apache-2.0 */
/* Importing a tar that a function writes, as commits and checkpoints do. */
#pragma once

#include "import/import.h"

/*
 * Runs `produce` on another thread. `parent` may be NULL. Of `request`, only the flags and the reports count.
 * The layer gets no pin, so that nothing is left if a later step fails.
 */
int import_produced(lamina_store *store, lamina_layer *parent,
                    int (*produce)(void *userdata, struct sink *sink), void *userdata,
                    struct import_request request, lamina_layer **ret);
