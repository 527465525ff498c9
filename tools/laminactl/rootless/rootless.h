/* SPDX-License-Identifier: Apache-2.0 */
/* An ordinary user works on a store of their own as the root of a user namespace. */
#pragma once

#include "cli/command.h"

/* Enters one if the command needs it. Must come before the first thread. Returns 0 or the exit status. */
int rootless_prepare(const struct cli *cli);

/* Returns 0, or refuses a lasting layer in memory if this command's mounts end with it. */
int rootless_refuse_memory(const char *name);
