/* SPDX-License-Identifier: Apache-2.0 */
#include "cli/help.h"

#include "cli/arguments.h"
#include "laminactl.h"

static int run(struct cli *cli)
{
        const struct command *subject = NULL;

        if (cli->n_arguments > 0 && arguments_find_command(cli->arguments[0], &subject) != 0)
                return EXIT_USAGE;

        option_warn_unused(cli, "json", "on help");
        if (subject)
                help_command(subject);
        else
                help_overview(stdout);
        return 0;
}

static const struct command command = {
        .name = "help",
        .topic = TOPIC_HIDDEN,
        .arguments = "[COMMAND]",
        .summary = "Show help",
        .max_arguments = 1,
        .run = run,
};
REGISTER_COMMAND(command)
