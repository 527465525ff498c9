/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Commands and their options. A file in commands/ describes its command once, and parsing, --help, shell
 * completion and the man page all follow from that:
 *
 *     static const struct cli_option options[] = {
 *             { "tag", 't', "NAME", "Name the result" },
 *             {},
 *     };
 *
 *     static const struct command command = {
 *             .name = "commit",
 *             .arguments = "LAYER",
 *             ...
 *     };
 *     REGISTER_COMMAND(command)
 *
 * Placeholders choose what the shell completes: REF, PARENT and LAYER stand for layers and tags, PATH and
 * FILE for files, DIR and TARGET for directories, and "one|two" for those words. An option takes several
 * values only if its help says "may be repeated"; read those with option_next().
 */
#pragma once

#include <lamina.h>
#include <limits.h>
#include <stdbool.h>

#define EXIT_USAGE 2
#define EXIT_OWN_FAILURE 125 /* of a command that passes on another program's status */

#define ARGUMENTS_ANY UINT_MAX
#define OPTION_GROUPS_MAX 5

struct cli_option {
        const char *name;
        char letter;       /* 0 for none */
        const char *value; /* its placeholder; NULL for a flag */
        const char *help;  /* one line, with no full stop */
};

struct example {
        const char *purpose; /* one line, with no full stop */
        const char *line;    /* for a shell */
};

/* Where --help and the man page list a command. */
enum topic {
        TOPIC_LAYERS,
        TOPIC_IMAGES,
        TOPIC_QUERIES,
        TOPIC_UPKEEP,
        TOPIC_HIDDEN,
};

struct cli;

struct command {
        const char *name;
        enum topic topic;
        const char *arguments;   /* such as "REF [TARGET]" */
        const char *summary;     /* one line, with no full stop */
        const char *description; /* plain sentences; a newline starts a paragraph */
        unsigned min_arguments;
        unsigned max_arguments;
        bool runs_program; /* options end where that program's name begins; own failures exit with 125 */
        const struct cli_option *options[OPTION_GROUPS_MAX]; /* each list ends with {} */
        const struct example *examples;                      /* likewise */
        int (*run)(struct cli *cli);                         /* returns the exit status */
};

struct given_option {
        const struct cli_option *option;
        const char *value;
};

/* One run of laminactl. */
struct cli {
        const struct command *command;
        char **arguments; /* NULL-terminated */
        size_t n_arguments;
        bool json;
        bool output_taken; /* standard output is not for JSON, but for a tar or another program */
        const char *root;  /* NULL for the default */
        struct lamina_store_options store_options;
        lamina_store *store; /* see cli_open_store() */
        struct given_option *given;
        size_t n_given;
};

extern const struct cli_option global_options[];

void command_register(const struct command *command);

#define REGISTER_COMMAND(command)                                                                            \
        __attribute__((constructor)) static void register_##command(void)                                    \
        {                                                                                                    \
                command_register(&(command));                                                                \
        }

const struct command *const *command_list(void); /* sorted by name, NULL-terminated */
const struct command *command_find(const char *name);

/* Iterates over a command's own options. Start with `*cursor` at 0. */
const struct cli_option *command_next_option(const struct command *command, size_t *cursor);

/* Finds an option of `command`, which may be NULL, or a global one: by the start of `name`, or by letter. */
const struct cli_option *option_by_name(const struct command *command, const char *name, size_t length);
const struct cli_option *option_by_letter(const struct command *command, char letter);

/* What the command line gave. Asking for an option that the command lacks is a bug, and aborts. */
bool option_given(const struct cli *cli, const char *name);
const char *option_value(const struct cli *cli, const char *name);                /* the last one, or NULL */
const char *option_next(const struct cli *cli, const char *name, size_t *cursor); /* each one, from 0 */
