/* SPDX-License-Identifier: Apache-2.0 */
#include <sys/stat.h>

#include "job/job.h"
#include "job/namespace.h"
#include "job/program.h"
#include "job/pull.h"
#include "laminactl.h"
#include "layers/options.h"

static void list_directories(const struct job *job, const char *ret[static JOB_DIRECTORIES_MAX + 1])
{
        ret[0] = "/dev";
        ret[1] = "/proc";
        ret[2] = program_directory(job);
}

/* From here on, all but run() happens in the program's process, whose memory ends with its exec. */

static int set_environment(const struct job *job)
{
        const struct words variables = program_environment(job, "/root");

        clearenv();
        for (size_t i = 0; i < variables.n; i++)
                if (putenv(variables.items[i]) != 0)
                        return fail_errno(errno, "cannot set the environment");
        return 0;
}

/* The layer has it by now, unless it is below /dev or its path has a "..". */
static int enter_directory(const struct job *job)
{
        const char *wanted = program_directory(job);
        char *path = format_string("/%s/", wanted ? wanted : "");

        for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
                *slash = '\0';
                mkdir(path, 0755);
                *slash = '/';
        }
        return chdir(path) < 0 ? fail_errno(errno, "cannot enter the working directory \"%s\"", wanted) : 0;
}

static int become_program(const struct job *job)
{
        struct words words =
                program_words(job, (struct words){ job->cli->arguments + 1, job->cli->n_arguments - 1 });

        if (words.n == 0) {
                fail("cannot run \"%s\": it has no command of its own (give one after --)",
                     job->cli->arguments[0]);
                return EXIT_OWN_FAILURE;
        }
        if (enter_root(job->tree) || enter_directory(job) || set_environment(job))
                return EXIT_OWN_FAILURE;

        *ARRAY_APPEND(words.items, words.n) = NULL;
        return job_exec(words.items);
}

static int run(struct cli *cli)
{
        static const char *const covered[] = { "/dev", "/proc", NULL };
        static const struct job_kind kind = { .wants_config = true,
                                              .covered = covered,
                                              .list_directories = list_directories,
                                              .become_program = become_program };

        option_warn_overridden(cli, "env");
        return job_run(cli, &kind);
}

static const struct cli_option options[] = {
        PROGRAM_OPTIONS,
        {},
};

static const struct example examples[] = {
        { "Look around in an image", "laminactl run debian -- ls /" },
        { "Pull an image if the store lacks it", "laminactl run --pull missing debian -- ls /" },
        { "Change an image, and keep the result",
          "laminactl run --commit debian:mine debian -- touch /mine" },
        { "Work in a layer that stays, with a toolchain from another image",
          "laminactl run --in-place --mount tools:/opt/tools work -- make -C /src" },
        {},
};

static const struct command command = {
        .name = "run",
        .topic = TOPIC_LAYERS,
        .arguments = "REF [-- COMMAND...]",
        .summary = "Run a command chrooted in a throwaway layer",
        .description =
                "The command gets /proc, a small /dev, and the image's Env, WorkingDir and Entrypoint; without "
                "a command, the image's Cmd runs. This is no sandbox: the command keeps your privileges, "
                "whatever the image's User, and shares the host's processes and network. For that, use exec "
                "with a runtime.\n"
                "The exit status is the command's, or 128 plus the signal that ended it; 125 if Lamina "
                "fails, 126 if the command cannot be run, and 127 if it is missing.",
        .min_arguments = 1,
        .max_arguments = ARGUMENTS_ANY,
        .runs_program = true,
        .options = { options, job_options, job_pull_options, create_options, mount_options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
