/* SPDX-License-Identifier: Apache-2.0 */
#include <sys/stat.h>

#include "job/job.h"
#include "job/namespace.h"
#include "layers/options.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static const char *working_directory(const struct job *job)
{
        return option_value(job->cli, "workdir") ?: job->config.working_directory;
}

static void list_directories(const struct job *job, const char *ret[static JOB_DIRECTORIES_MAX + 1])
{
        ret[0] = "/dev";
        ret[1] = "/proc";
        ret[2] = working_directory(job);
}

/* From here on, all but run() happens in the program's process, whose memory ends with its exec. */

static void append(struct words *words, char *const *more, size_t n)
{
        for (size_t i = 0; i < n; i++)
                *ARRAY_APPEND(words->items, words->n) = more[i];
}

/* As in Docker, arguments replace Cmd, and another entrypoint drops it. NULL-terminated. */
static char **command_words(const struct job *job)
{
        char *entrypoint = (char *) option_value(job->cli, "entrypoint");
        struct words words = {};

        if (!entrypoint)
                append(&words, job->config.entrypoint.items, job->config.entrypoint.n);
        else
                append(&words, &entrypoint, 1);
        /* An empty one stands for none. */
        if (words.n == 1 && !*words.items[0])
                words.n = 0;

        if (job->cli->n_arguments > 1)
                append(&words, job->cli->arguments + 1, job->cli->n_arguments - 1);
        else if (!entrypoint)
                append(&words, job->config.command.items, job->config.command.n);

        append(&words, (char *[]){ NULL }, 1);
        return words.items;
}

/* A bare NAME takes the caller's value, if there is one. */
static void add_variable(struct words *variables, const char *text)
{
        const char *value = strchr(text, '=') ? NULL : getenv(text);

        if (value)
                *ARRAY_APPEND(variables->items, variables->n) = format_string("%s=%s", text, value);
        else if (strchr(text, '='))
                *ARRAY_APPEND(variables->items, variables->n) = (char *) text;
}

static int set_environment(const struct job *job)
{
        struct words variables = {};
        const char *text;

        add_variable(&variables, "PATH=" DEFAULT_PATH);
        add_variable(&variables, "HOME=/root");
        if (isatty(STDIN_FILENO))
                add_variable(&variables, "TERM");
        /* An image does not get to ask for the caller's values. */
        for (size_t i = 0; i < job->config.environment.n; i++)
                if (strchr(job->config.environment.items[i], '='))
                        add_variable(&variables, job->config.environment.items[i]);
        for (size_t cursor = 0; (text = option_next(job->cli, "env", &cursor));)
                add_variable(&variables, text);

        clearenv();
        for (size_t i = 0; i < variables.n; i++)
                if (putenv(variables.items[i]) != 0)
                        return fail_errno(errno, "cannot set the environment");
        return 0;
}

/* The layer has it by now, unless it is below /dev or its path has a "..". */
static int enter_directory(const struct job *job)
{
        const char *wanted = working_directory(job);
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
        char **words = command_words(job);

        if (!words[0]) {
                fail("cannot run \"%s\": it has no command of its own (give one after --)",
                     job->cli->arguments[0]);
                return EXIT_OWN_FAILURE;
        }
        if (enter_root(job->tree) || enter_directory(job) || set_environment(job))
                return EXIT_OWN_FAILURE;
        return job_exec(words);
}

static int run(struct cli *cli)
{
        static const struct job_kind kind = { .wants_config = true,
                                              .list_directories = list_directories,
                                              .become_program = become_program };

        option_warn_overridden(cli, "env");
        return job_run(cli, &kind);
}

static const struct cli_option options[] = {
        { "env", 'e', "NAME[=VALUE]", "Set a variable, or pass yours on; may be repeated" },
        { "workdir", 'w', "PLACE", "Start in this directory, instead of the image's WorkingDir" },
        { "entrypoint", 0, "PROGRAM", "Use this instead of the image's Entrypoint and Cmd; empty for none" },
        {},
};

static const struct example examples[] = {
        { "Look around in an image", "laminactl run debian -- ls /" },
        { "Change an image, and keep the result",
          "laminactl run --commit debian:mine debian -- touch /mine" },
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
        .options = { options, job_options, create_options, mount_options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
