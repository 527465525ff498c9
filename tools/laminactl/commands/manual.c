/* SPDX-License-Identifier: Apache-2.0 */
/* The build uses this to put the commands and options into the man page, so that it never lags behind. */
#include <ctype.h>

#include "cli/help.h"
#include "laminactl.h"

/* `line_start` is what begins each further paragraph. */
static void print_escaped(const char *text, const char *line_start)
{
        for (const char *next = text; *next; next++) {
                bool starts_line = next == text || next[-1] == '\n';

                if (*next == '\n') {
                        printf("\n\n%s", line_start);
                        continue;
                }
                if (strchr("\\*_+", *next) || (starts_line && strchr("-.[|:;#`", *next)))
                        putchar('\\');
                putchar(*next);
        }
}

static void print_option(const struct cli_option *option)
{
        if (option->letter)
                printf("*-%c*, ", option->letter);
        printf("*--%s*", option->name);
        if (option->value) {
                fputs(" _", stdout);
                print_escaped(option->value, "");
                putchar('_');
        }
        fputs("\n\t", stdout);
        print_escaped(option->help, "\t");
        puts(".\n");
}

static void print_examples(const struct example *examples)
{
        puts("```");
        for (const struct example *example = examples; example->line; example++) {
                printf("# %s\n", example->purpose);
                for (const char *next = example->line; *next; next++)
                        printf(*next == '\\' ? "\\%c" : "%c", *next);
                putchar('\n');
        }
        puts("```\n");
}

static void print_command(const struct command *subject)
{
        const struct cli_option *option;

        printf("## %s%s%s\n\n", subject->name, subject->arguments ? " " : "",
               subject->arguments ? subject->arguments : "");
        print_escaped(subject->summary, "");
        fputs(subject->description ? ". " : ".", stdout);
        print_escaped(subject->description ? subject->description : "", "");
        puts("\n");

        for (size_t cursor = 0; (option = command_next_option(subject, &cursor));)
                print_option(option);
        if (subject->examples)
                print_examples(subject->examples);
}

static void print_commands(void)
{
        for (enum topic topic = 0; topic < TOPIC_HIDDEN; topic++) {
                fputs("# COMMANDS: ", stdout);
                for (const char *next = topic_title(topic); *next; next++)
                        putchar(toupper((unsigned char) *next));
                puts("\n");

                for (const struct command *const *each = command_list(); *each; each++)
                        if ((*each)->topic == topic)
                                print_command(*each);
        }
}

static int run(struct cli *cli)
{
        _cleanup_free_ char *line = NULL;
        size_t size = 0;

        (void) cli;
        while (getline(&line, &size, stdin) > 0)
                if (streq(line, "; @COMMANDS@\n"))
                        print_commands();
                else if (streq(line, "; @OPTIONS@\n"))
                        for (const struct cli_option *option = global_options; option->name; option++)
                                print_option(option);
                else
                        fputs(line, stdout);
        return ferror(stdin) ? fail_errno(errno, "cannot read the template") : 0;
}

static const struct command command = {
        .name = "__manual",
        .topic = TOPIC_HIDDEN,
        .summary = "Fill in the scdoc template on standard input",
        .run = run,
};
REGISTER_COMMAND(command)
