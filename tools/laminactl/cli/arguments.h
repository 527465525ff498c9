/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Sorting the command line into a command, options and arguments. Both return 0 or EXIT_USAGE.
 *
 * getopt_long() would accept abbreviations, which a later release's new option could break, and the table of
 * options also serves the help and the completion.
 */
#pragma once

#include "cli/command.h"

int arguments_parse(struct cli *cli, int argc, char **argv);

/* Checks the number of arguments, and reads the global options. */
int arguments_apply(struct cli *cli);

/* Finds a command, or says which one may have been meant. */
int arguments_find_command(const char *name, const struct command **ret);
