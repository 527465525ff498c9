/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/monitor.h"

static int run(struct cli *cli)
{
        _cleanup_(locks_free) struct locks locks = {};
        struct json json = {};

        /* No reaping here: that could wait for the very holder who is being looked for. */
        if (cli_open_store(cli) || locks_load(cli->store, &locks))
                return EXIT_FAILURE;

        if (cli->json)
                locks_write_json(&json, NULL, &locks);
        else
                locks_print(&locks, SIZE_MAX);
        return 0;
}

static const struct example examples[] = {
        { "Find out what a slow command waits for, or how far an import is", "laminactl locks" },
        {},
};

static const struct command command = {
        .name = "locks",
        .topic = TOPIC_QUERIES,
        .summary = "Show who holds a lock, and who waits",
        .description =
                "Each holder of a lock, a reservation or the flush is followed by those who wait for it. "
                "This command takes no lock, so it answers while a holder is stopped.",
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
