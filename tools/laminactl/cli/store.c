/* SPDX-License-Identifier: Apache-2.0 */
#include "cli/store.h"

#include "output/message.h"

int cli_open_store(struct cli *cli)
{
        if (!cli->store && lamina_store_open(cli->root, &cli->store_options, &cli->store) < 0)
                return fail_library();
        return 0;
}

int cli_open_store_reaped(struct cli *cli)
{
        struct lamina_status status = { .struct_size = sizeof(status) };

        if (cli_open_store(cli) != 0)
                return EXIT_FAILURE;
        if (lamina_store_status(cli->store, &status) < 0)
                return fail_library();

        /* The service reaps for those who go through it. A store in trouble can still be looked at. */
        if (!(status.flags & LAMINA_STATUS_BUS) &&
            (lamina_store_reap(cli->store) < 0 || lamina_store_drain(cli->store) < 0))
                warn("%s", lamina_last_error());
        return 0;
}
