/* SPDX-License-Identifier: Apache-2.0 */
#include "job/program.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

const char *program_directory(const struct job *job)
{
        return option_value(job->cli, "workdir") ?: job->config.working_directory;
}

static void append(struct words *words, struct words more)
{
        for (size_t i = 0; i < more.n; i++)
                *ARRAY_APPEND(words->items, words->n) = more.items[i];
}

struct words program_words(const struct job *job, struct words given)
{
        char *entrypoint = (char *) option_value(job->cli, "entrypoint");
        struct words words = {};

        append(&words, entrypoint ? (struct words){ &entrypoint, 1 } : job->config.entrypoint);

        /* An empty one stands for none. */
        if (words.n == 1 && !*words.items[0])
                words.n = 0;

        append(&words, given.n > 0 || entrypoint ? given : job->config.command);
        return words;
}

/* A bare NAME takes the caller's value, if there is one. */
static void set_variable(struct words *variables, const char *text)
{
        const size_t length = strcspn(text, "=");
        const char *value = text[length] ? text + length + 1 : getenv(text);
        size_t i = 0;

        if (!value)
                return;

        text = format_string("%.*s=%s", (int) length, text, value);
        while (i < variables->n && strncmp(variables->items[i], text, length + 1) != 0)
                i++;
        *(i < variables->n ? &variables->items[i] : ARRAY_APPEND(variables->items, variables->n)) =
                (char *) text;
}

struct words program_environment(const struct job *job, const char *home)
{
        struct words variables = {};
        const char *text;

        set_variable(&variables, "PATH=" DEFAULT_PATH);
        set_variable(&variables, format_string("HOME=%s", home));
        if (isatty(STDIN_FILENO))
                set_variable(&variables, "TERM");

        /* An image does not get to ask for the caller's values. */
        for (size_t i = 0; i < job->config.environment.n; i++)
                if (strchr(job->config.environment.items[i], '='))
                        set_variable(&variables, job->config.environment.items[i]);
        for (size_t cursor = 0; (text = option_next(job->cli, "env", &cursor));)
                set_variable(&variables, text);
        return variables;
}
