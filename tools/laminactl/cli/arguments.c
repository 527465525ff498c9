/* SPDX-License-Identifier: Apache-2.0 */
#include "cli/arguments.h"

#include "cli/suggest.h"
#include "laminactl.h"

struct parser {
        struct cli *cli;
        char **next; /* the words not yet read, up to argv's NULL */
};

int arguments_find_command(const char *name, const struct command **ret)
{
        const struct command *command = command_find(name);
        const char *meant;

        if (command) {
                *ret = command;
                return 0;
        }

        meant = suggest_command(name);
        if (meant)
                return fail_usage(NULL, "unknown command \"%s\"; did you mean \"%s\"?", name, meant);
        return fail_usage(NULL, "unknown command \"%s\"", name);
}

/* `attached` is the value that came in the same word, or NULL. */
static int add_option(struct parser *parser, const struct cli_option *option, const char *attached)
{
        struct cli *cli = parser->cli;
        const char *value = "";

        if (!option->value && attached)
                return fail_usage(cli, "--%s takes no value", option->name);
        if (option->value && !attached && !*parser->next)
                return fail_usage(cli, "--%s needs a value: %s", option->name, option->value);
        if (option->value)
                value = attached ? attached : *parser->next++;

        *ARRAY_APPEND(cli->given, cli->n_given) = (struct given_option){ option, value };
        return 0;
}

static int parse_long(struct parser *parser, const char *word)
{
        int length = (int) strcspn(word, "=");
        const struct cli_option *option = option_by_name(parser->cli->command, word, length);
        _cleanup_free_ char *name = NULL;
        const char *meant;

        if (option)
                return add_option(parser, option, word[length] ? word + length + 1 : NULL);

        name = format_string("%.*s", length, word);
        meant = suggest_option(parser->cli->command, name);
        if (meant)
                return fail_usage(parser->cli, "unknown option --%s; did you mean --%s?", name, meant);
        return fail_usage(parser->cli, "unknown option --%s", name);
}

static int parse_letters(struct parser *parser, const char *letters)
{
        for (; *letters; letters++) {
                const struct cli_option *option = option_by_letter(parser->cli->command, *letters);

                if (!option)
                        return fail_usage(parser->cli, "unknown option -%c", *letters);
                if (option->value)
                        return add_option(parser, option, letters[1] ? letters + 1 : NULL);
                add_option(parser, option, NULL);
        }
        return 0;
}

int arguments_parse(struct cli *cli, int argc, char **argv)
{
        struct parser parser = { cli, argv + (argc > 0) };
        bool options_ended = false;
        int r = 0;

        cli->arguments = allocate((size_t) argc + 1, sizeof(char *));
        while (r == 0 && *parser.next) {
                char *word = *parser.next++;

                if (!options_ended && streq(word, "--"))
                        options_ended = true;
                else if (!options_ended && word[0] == '-' && word[1] == '-')
                        r = parse_long(&parser, word + 2);
                else if (!options_ended && word[0] == '-' && word[1])
                        r = parse_letters(&parser, word + 1);
                else if (!cli->command)
                        r = arguments_find_command(word, &cli->command);
                else {
                        cli->arguments[cli->n_arguments++] = word;
                        if (cli->command->runs_program && cli->n_arguments > cli->command->min_arguments)
                                options_ended = true;
                }
        }

        /* Wrong usage is reported as JSON too, wherever that option stands. */
        cli->json = option_given(cli, "json");
        for (; *parser.next && !streq(*parser.next, "--"); parser.next++)
                cli->json = cli->json || streq(*parser.next, "--json");
        return r;
}

static const char *earlier_other_value(const struct cli *cli, const struct given_option *given)
{
        for (const struct given_option *earlier = given; earlier > cli->given;)
                if ((--earlier)->option == given->option)
                        return streq(earlier->value, given->value) ? NULL : earlier->value;
        return NULL;
}

/* A wrapper or an alias may put defaults first, so the last value counts. */
static void warn_of_repeats(const struct cli *cli)
{
        for (size_t i = 0; i < cli->n_given; i++) {
                const struct given_option *given = &cli->given[i];
                const char *name = given->option->name, *other;

                other = strstr(given->option->help, "may be repeated") ? NULL
                                                                       : earlier_other_value(cli, given);
                if (other)
                        warn("--%s \"%s\" overrides the earlier \"%s\"", name, given->value, other);
        }
}

int arguments_apply(struct cli *cli)
{
        const struct command *command = cli->command;
        struct lamina_store_options *options = &cli->store_options;
        int r;

        if (cli->n_arguments < command->min_arguments)
                return fail_usage(cli, "too few arguments: %s needs %s", command->name, command->arguments);
        if (cli->n_arguments > command->max_arguments)
                return fail_usage(cli, "unexpected argument \"%s\"", cli->arguments[command->max_arguments]);

        warn_of_repeats(cli);

        cli->output_taken = command->runs_program;
        cli->root = option_value(cli, "root");
        if (cli->root && !*cli->root)
                return fail_usage(cli, "--root is empty");

        options->struct_size = sizeof(*options);
        options->keyspace = option_value(cli, "keyspace");
        options->bus = option_value(cli, "bus");
        if (options->bus)
                options->flags |= LAMINA_STORE_BUS;

        r = option_duration(cli, "timeout", &options->timeout_usec);
        /* To the library, 0 is the default. */
        if (options->timeout_usec == 0 && option_given(cli, "timeout"))
                options->timeout_usec = 1;
        return r;
}
