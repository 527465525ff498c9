/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The program that runs inside a layer: what the image's config says, and the options on top of that. For the
 * program's own process, whose memory ends with its exec, so nothing here is freed.
 */
#pragma once

#include "job/job.h"

/* clang-format off */
#define PROGRAM_OPTIONS \
        { "env", 'e', "NAME[=VALUE]", "Set a variable, or pass yours on; may be repeated" }, \
        { "workdir", 'w', "PLACE", "Start in this directory, instead of the image's WorkingDir" }, \
        { "entrypoint", 0, "PROGRAM", "Use this instead of the image's Entrypoint and Cmd; empty for none" }
/* clang-format on */

/* NULL for none. */
const char *program_directory(const struct job *job);

/* As in Docker, `given` replaces Cmd, and another entrypoint drops it. */
struct words program_words(const struct job *job, struct words given);

/* Each variable once. */
struct words program_environment(const struct job *job, const char *home);
