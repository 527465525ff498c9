/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include <stdio.h>

#include "cli/command.h"

const char *topic_title(enum topic topic);

void help_overview(FILE *file);
void help_command(const struct command *command);
