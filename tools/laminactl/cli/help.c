/* SPDX-License-Identifier: Apache-2.0 */
#include "cli/help.h"

#include "output/text.h"
#include "util.h"

#define PAGE_WIDTH 80
#define OPTION_COLUMN 28

const char *topic_title(enum topic topic)
{
        static const char *const titles[] = {
                [TOPIC_LAYERS] = "Layers",
                [TOPIC_IMAGES] = "Images",
                [TOPIC_QUERIES] = "Looking at a store",
                [TOPIC_UPKEEP] = "Upkeep",
        };

        return titles[topic];
}

static void print_heading(FILE *file, const char *title)
{
        fprintf(file, "\n%s%s:%s\n", style_code(file, STYLE_BOLD), title, style_code(file, STYLE_PLAIN));
}

/* Fills lines from column `indent` on, where the cursor already is. */
static void print_wrapped(FILE *file, const char *text, int indent)
{
        int column = indent;

        while (*text) {
                int length = (int) strcspn(text, " \n");

                if (column > indent && column + 1 + length > PAGE_WIDTH)
                        column = fprintf(file, "\n%*s", indent, "") - 1;
                column += fprintf(file, "%s%.*s", column > indent ? " " : "", length, text);
                text += length;
                if (*text == '\n')
                        column = fprintf(file, "\n\n%*s", indent, "") - 2;
                text += strspn(text, " \n");
        }
        fputc('\n', file);
}

static void print_option(FILE *file, const struct cli_option *option)
{
        int column = option->letter ? fprintf(file, "  -%c, ", option->letter) : fprintf(file, "      ");

        column += fprintf(file, "--%s", option->name);
        if (option->value)
                column += fprintf(file, " %s", option->value);
        if (column + 2 > OPTION_COLUMN) {
                fputc('\n', file);
                column = 0;
        }
        fprintf(file, "%*s", OPTION_COLUMN - column, "");
        print_wrapped(file, option->help, OPTION_COLUMN);
}

static void print_examples(FILE *file, const struct example *examples)
{
        print_heading(file, "Examples");
        for (const struct example *example = examples; example->line; example++)
                fprintf(file, "%s  %s# %s%s\n  %s\n", example > examples ? "\n" : "",
                        style_code(file, STYLE_DIM), example->purpose, style_code(file, STYLE_PLAIN),
                        example->line);
}

void help_overview(FILE *file)
{
        static const struct example examples[] = {
                { "Import a root filesystem", "laminactl import --tag debian debian.tar.gz" },
                { "Run a command in a throwaway layer on it", "laminactl run debian -- cat /etc/os-release" },
                { "Make a writable layer that stays, and mount it",
                  "laminactl create web-1 debian && laminactl mount web-1" },
                {},
        };

        fputs("Usage: laminactl [OPTION...] COMMAND [ARGUMENT...]\n\n"
              "Keep container images and the writable layers on top of them.\n",
              file);
        for (enum topic topic = 0; topic < TOPIC_HIDDEN; topic++) {
                print_heading(file, topic_title(topic));
                for (const struct command *const *command = command_list(); *command; command++)
                        if ((*command)->topic == topic)
                                fprintf(file, "  %-12s%s\n", (*command)->name, (*command)->summary);
        }

        print_heading(file, "Options, before or after any command");
        for (const struct cli_option *option = global_options; option->name; option++)
                print_option(file, option);
        print_examples(file, examples);
        fputs("\nSee \"laminactl COMMAND --help\", and laminactl(1).\n", file);
}

void help_command(const struct command *command)
{
        const struct cli_option *option;

        printf("Usage: laminactl %s [OPTION...]%s%s\n\n%s.\n", command->name, command->arguments ? " " : "",
               command->arguments ? command->arguments : "", command->summary);
        if (command->description) {
                putchar('\n');
                print_wrapped(stdout, command->description, 0);
        }

        if (command->options[0])
                print_heading(stdout, "Options");
        for (size_t cursor = 0; (option = command_next_option(command, &cursor));)
                print_option(stdout, option);
        if (command->examples)
                print_examples(stdout, command->examples);
        puts("\nSee \"laminactl --help\" for the options of all commands, such as --root and --json.");
}
