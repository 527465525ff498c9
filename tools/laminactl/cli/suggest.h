/* SPDX-License-Identifier: Apache-2.0 */
/* What a mistyped word may have meant, or NULL. */
#pragma once

#include "cli/command.h"

const char *suggest_command(const char *word);
const char *suggest_option(const struct command *command, const char *word);
