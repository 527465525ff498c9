/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The shells' completion scripts pass the words up to the cursor. The answer's first line is "files",
 * "directories" or "words"; then come the words, each followed by a tab and perhaps a description.
 */
#include "cli/arguments.h"
#include "laminactl.h"

static void offer(const char *typed, const char *prefix, const char *word, const char *description)
{
        _cleanup_free_ char *whole = format_string("%s%s", prefix, word);

        if (strncmp(whole, typed, strlen(typed)) == 0) {
                text_print(stdout, whole);
                printf("\t%s\n", description);
        }
}

static void offer_commands(const char *typed)
{
        for (const struct command *const *each = command_list(); *each; each++)
                if ((*each)->topic != TOPIC_HIDDEN)
                        offer(typed, "", (*each)->name, (*each)->summary);
}

static void offer_options(const struct cli *line, const char *typed)
{
        const struct cli_option *option;

        for (size_t cursor = 0; (option = command_next_option(line->command, &cursor));)
                offer(typed, "--", option->name, option->help);
        for (option = global_options; option->name; option++)
                offer(typed, "--", option->name, option->help);
}

/* Pressing Tab makes no store, and does not wait long for one. */
static void offer_refs(const struct cli *line, const char *typed, bool committed, bool others)
{
        struct lamina_store_options options = {
                .struct_size = sizeof(options),
                .flags = LAMINA_STORE_EXISTING | (option_given(line, "bus") ? LAMINA_STORE_BUS : 0),
                .timeout_usec = USEC_PER_SEC,
                .keyspace = option_value(line, "keyspace"),
                .bus = option_value(line, "bus"),
        };
        struct lamina_tag_info tag = { .struct_size = sizeof(tag) };
        struct lamina_info layer = { .struct_size = sizeof(layer) };
        lamina_store *store;

        if (lamina_store_open(option_value(line, "root"), &options, &store) < 0)
                return;
        for (uint64_t cursor = 0; committed && lamina_tag_next(store, &cursor, &tag) > 0;)
                offer(typed, "", tag.name, "image");
        for (uint64_t cursor = 0; lamina_layer_next(store, 0, &cursor, &layer) > 0;)
                /* ChainIDs would bury the names, so they wait until one is begun. */
                if ((layer.kind == LAMINA_KIND_COMMITTED ? committed : others) &&
                    (*typed || !*layer.chain_id))
                        offer(typed, "", layer.name, lamina_kind_name(layer.kind));
        lamina_store_close(store);
}

static void offer_value(const struct cli *line, const char *placeholder, const char *typed)
{
        if (strstr(placeholder, "PATH") || streq(placeholder, "FILE")) {
                puts("files");
                return;
        }
        if (streq(placeholder, "DIR") || streq(placeholder, "TARGET")) {
                puts("directories");
                return;
        }

        puts("words");
        if (streq(placeholder, "REF") || streq(placeholder, "PARENT") || streq(placeholder, "LAYER"))
                offer_refs(line, typed, !streq(placeholder, "LAYER"), !streq(placeholder, "PARENT"));
        else if (streq(placeholder, "COMMAND") && !line->command->runs_program)
                offer_commands(typed);
        else if (strchr(placeholder, '|')) {
                _cleanup_free_ char *choices = format_string("%s", placeholder);

                for (char *rest = choices; rest;)
                        offer(typed, "", strsep(&rest, "|"), "");
        }
}

/* The word of "REF [TARGET]" or "[REF...]" that the next argument stands for. For free(). */
static char *next_placeholder(const struct cli *line)
{
        const char *word = line->command->arguments ? line->command->arguments : "";

        for (size_t position = 0;; position++) {
                size_t length;

                word += strspn(word, " []-");
                length = strcspn(word, " ].");
                if (position == line->n_arguments || word[length] == '.' || !*word)
                        return format_string("%.*s", (int) length, word);
                word += length;
        }
}

static void complete(const struct cli *line, const char *typed)
{
        const struct given_option *last = line->n_given > 0 ? &line->given[line->n_given - 1] : NULL;

        if (last && last->value == typed)
                offer_value(line, last->option->value, typed);
        else if (*typed == '-') {
                puts("words");
                offer_options(line, typed);
        } else if (!line->command) {
                puts("words");
                offer_commands(typed);
        } else {
                _cleanup_free_ char *placeholder = next_placeholder(line);

                offer_value(line, placeholder, typed);
        }
}

static bool awaits_value(const struct cli *cli)
{
        const char *word = cli->arguments[cli->n_arguments - 2];
        const struct command *command = NULL;
        const struct cli_option *option = NULL;

        for (size_t i = 1; !command && i + 1 < cli->n_arguments; i++)
                command = command_find(cli->arguments[i]);
        if (word[0] == '-' && word[1] == '-')
                option = option_by_name(command, word + 2, strlen(word + 2));
        else if (word[0] == '-' && word[1] && !word[2])
                option = option_by_letter(command, word[1]);
        return option && option->value;
}

static int run(struct cli *cli)
{
        const char *typed = cli->arguments[cli->n_arguments - 1];
        struct cli line = {};
        int r;

        /* The word being typed is parsed only as an option's value: as anything else it is not valid yet. */
        if (!awaits_value(cli))
                cli->arguments[--cli->n_arguments] = NULL;
        r = arguments_parse(&line, (int) cli->n_arguments, cli->arguments);
        if (r == 0)
                complete(&line, typed);

        free(line.arguments);
        free(line.given);
        return r;
}

static const struct command command = {
        .name = "__complete",
        .topic = TOPIC_HIDDEN,
        .arguments = "-- laminactl WORD...",
        .summary = "Complete a command line for a shell",
        .min_arguments = 2,
        .max_arguments = ARGUMENTS_ANY,
        .run = run,
};
REGISTER_COMMAND(command)
