/* SPDX-License-Identifier: Apache-2.0 */
#include <signal.h>

#include "cli/arguments.h"
#include "cli/help.h"
#include "common/closed-stdio.h"
#include "laminactl.h"
#include "output/failure.h"
#include "rootless/rootless.h"

static void do_nothing(int number)
{
        (void) number;
}

/* A command goes on to release what it holds. Unlike SIG_IGN, a handler does not pass to a job's program. */
static void survive_closed_pipes(void)
{
        const struct sigaction action = { .sa_handler = do_nothing, .sa_flags = SA_RESTART };
        struct sigaction old;

        if (sigaction(SIGPIPE, &action, &old) == 0 && old.sa_handler == SIG_IGN)
                sigaction(SIGPIPE, &old, NULL);
}

static int dispatch(struct cli *cli)
{
        int r;

        if (option_given(cli, "version") || option_given(cli, "help"))
                option_warn_unused(cli, "json", "with --help or --version");
        if (option_given(cli, "version")) {
                printf("laminactl %s\n", lamina_version());
                return 0;
        }
        if (option_given(cli, "help")) {
                if (cli->command)
                        help_command(cli->command);
                else
                        help_overview(stdout);
                return 0;
        }
        if (!cli->command) {
                help_overview(stderr);
                return EXIT_USAGE;
        }

        r = arguments_apply(cli);
        if (r == 0)
                r = rootless_prepare(cli);
        return r != 0 ? r : cli->command->run(cli);
}

int main(int argc, char **argv)
{
        struct cli cli = {};
        int status;

        (void) stdio_fill();
        survive_closed_pipes();

        status = arguments_parse(&cli, argc, argv);
        if (status == 0)
                status = dispatch(&cli);

        /* Results go out first: closing the store may take a while to finish deletions. */
        if (fflush(stdout) != 0 || ferror(stdout))
                status = fail_errno(errno, "cannot write to standard output");
        if (status != 0 && cli.json)
                failure_print(cli.output_taken);
        lamina_store_close(cli.store);
        free(cli.arguments);
        free(cli.given);

        if (cancel_signal())
                die_of_signal(cancel_signal());
        if (reader_left())
                die_of_signal(SIGPIPE);
        return status;
}
