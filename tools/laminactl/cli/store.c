/* SPDX-License-Identifier: Apache-2.0 */
#include "cli/store.h"

#include "output/message.h"

static int open_with(struct cli *cli, uint64_t flags)
{
        struct lamina_store_options options = cli->store_options;

        options.flags |= flags;
        return cli->store ? 0 : lamina_store_open(cli->root, &options, &cli->store);
}

int cli_open_store_to_look(struct cli *cli)
{
        return open_with(cli, LAMINA_STORE_DEDICATED | LAMINA_STORE_RESCUE) < 0 ? fail_library() : 0;
}

int cli_open_store(struct cli *cli)
{
        int r;

        if (cli->command->topic == TOPIC_QUERIES)
                return cli_open_store_to_look(cli);

        r = open_with(cli, LAMINA_STORE_DEDICATED);
        if (r == -ENOTEMPTY) {
                r = open_with(cli, 0);
                if (r >= 0)
                        warn("made a new store in %s, among other files", lamina_store_root(cli->store));
        }
        return r < 0 ? fail_library() : 0;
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
