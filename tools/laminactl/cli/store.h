/* SPDX-License-Identifier: Apache-2.0 */
/* The store that the global options choose. */
#pragma once

#include "cli/command.h"

/* Sets cli->store, which main() closes. Returns 0, or says why not and returns EXIT_FAILURE. */
int cli_open_store(struct cli *cli);

/*
 * The same for a command that changes nothing, as is assumed of every query. It makes no store among other
 * files, and can read one on a read-only filesystem.
 */
int cli_open_store_to_look(struct cli *cli);

/* The same, then cleans up after dead clients, so that a report does not show their leftovers. */
int cli_open_store_reaped(struct cli *cli);

static inline void lamina_releasep(lamina_layer **layer)
{
        lamina_release(*layer);
}
