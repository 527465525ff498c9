/* SPDX-License-Identifier: Apache-2.0 */
/* The options and the output that import, pull and push share. */
#pragma once

#include "laminactl.h"

/* Of import and pull. Functions here return 0 or an exit status. */
extern const struct cli_option arrival_options[];

struct arrival {
        struct cli *cli;
        struct labels labels;
        uint64_t max_size;
        uint64_t jobs;
        bool is_pull;
        int status; /* of arrival_print() */
};

int arrival_read_options(struct arrival *arrival);
void arrival_done(struct arrival *arrival);

/* A lamina_loaded_fn, whose `userdata` is the arrival. Also sets the tags that the library was not given. */
void arrival_print(void *userdata, const struct lamina_loaded *loaded);

/* Of pull and push, and of jobs, where -u means another user. */
/* clang-format off */
#define REGISTRY_OPTIONS(username_letter) \
        { "plain-http", 0, NULL, "Speak HTTP, without TLS" }, \
        { "username", username_letter, "NAME", "Log in as this user, with --password-stdin" }, \
        { "password-stdin", 0, NULL, "Read the password from standard input" }, \
        { "auth-file", 0, "FILE", "Take logins from this file, and not from Docker's config.json" }, \
        { "ca-file", 0, "FILE", "Also trust the authorities in this PEM file" }, \
        { "retries", 0, "N", "Try a failed request this many more times (5)" }
#define MIRROR_OPTION { "mirror", 0, "[REGISTRY=]URL", "Ask this mirror first; may be repeated" }
/* clang-format on */

extern const struct cli_option registry_options[];

struct registry_access {
        struct lamina_registry_options options;
        char *password;
        const char **mirrors;
};

int registry_access_read(const struct cli *cli, struct registry_access *access);
int registry_access_read_for_pull(const struct cli *cli, struct registry_access *access); /* with --mirror */
void registry_access_done(struct registry_access *access);

int option_jobs(const struct cli *cli, uint64_t *ret);
