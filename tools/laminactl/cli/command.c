/* SPDX-License-Identifier: Apache-2.0 */
#include "cli/command.h"

#include "util.h"

#define COMMANDS_MAX 64

const struct cli_option global_options[] = {
        { "root", 0, "DIR", "Use the store in DIR" },
        { "json", 0, NULL, "Print results as JSON" },
        { "timeout", 0, "SECONDS", "Give up on a client that makes no progress for this long (default 30)" },
        { "bus", 0, "ADDRESS", "Go through the service on this bus: system, user or an address" },
        { "keyspace", 0, "KEYSPACE", "Use the layer names of this keyspace, such as a containerd's" },
        { "help", 'h', NULL, "Show help" },
        { "version", 0, NULL, "Show the version" },
        {},
};

static const struct command *commands[COMMANDS_MAX + 1];

void command_register(const struct command *command)
{
        static size_t n;
        size_t i;

        if (n == COMMANDS_MAX)
                abort();
        for (i = n++; i > 0 && strcmp(commands[i - 1]->name, command->name) > 0; i--)
                commands[i] = commands[i - 1];
        commands[i] = command;
}

const struct command *const *command_list(void)
{
        return commands;
}

const struct command *command_find(const char *name)
{
        for (size_t i = 0; commands[i]; i++)
                if (streq(commands[i]->name, name))
                        return commands[i];
        return NULL;
}

const struct cli_option *command_next_option(const struct command *command, size_t *cursor)
{
        size_t skip = (*cursor)++;

        for (size_t i = 0; command && i < OPTION_GROUPS_MAX && command->options[i]; i++)
                for (const struct cli_option *option = command->options[i]; option->name; option++)
                        if (skip-- == 0)
                                return option;
        return NULL;
}

static bool matches(const struct cli_option *option, const char *name, size_t length, char letter)
{
        if (!name)
                return option->letter == letter;
        return strlen(option->name) == length && memcmp(option->name, name, length) == 0;
}

static const struct cli_option *find(const struct command *command, const char *name, size_t length,
                                     char letter)
{
        const struct cli_option *option;

        for (size_t cursor = 0; (option = command_next_option(command, &cursor));)
                if (matches(option, name, length, letter))
                        return option;
        for (option = global_options; option->name; option++)
                if (matches(option, name, length, letter))
                        return option;
        return NULL;
}

const struct cli_option *option_by_name(const struct command *command, const char *name, size_t length)
{
        return find(command, name, length, 0);
}

const struct cli_option *option_by_letter(const struct command *command, char letter)
{
        return find(command, NULL, 0, letter);
}

const char *option_next(const struct cli *cli, const char *name, size_t *cursor)
{
        const struct cli_option *option = option_by_name(cli->command, name, strlen(name));

        if (!option)
                abort();
        while (*cursor < cli->n_given) {
                const struct given_option *given = &cli->given[(*cursor)++];

                if (given->option == option)
                        return given->value;
        }
        return NULL;
}

const char *option_value(const struct cli *cli, const char *name)
{
        const char *last = NULL, *value;

        for (size_t cursor = 0; (value = option_next(cli, name, &cursor));)
                last = value;
        return last;
}

bool option_given(const struct cli *cli, const char *name)
{
        return option_value(cli, name) != NULL;
}
