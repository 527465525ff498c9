/* SPDX-License-Identifier: Apache-2.0 */
/* A job's --pull. Functions return 0 or an exit status. Nothing here writes to standard output. */
#pragma once

#include "images/transfer.h"
#include "job/inherited.h"

extern const struct cli_option job_pull_options[];

enum pull_policy {
        PULL_MISSING,
        PULL_ALWAYS,
        PULL_NEVER,
};

struct job_pull {
        enum pull_policy policy;
        struct registry_access access;
        pid_t front;                    /* a pull ends when this process does */
        char image[LAMINA_DIGEST_SIZE]; /* that was pulled last */

        lamina_stream *stream;
        struct inherited inherited;
        bool quiet; /* the terminal is the program's */
};

/* In the front. */
int job_pull_parse(const struct cli *cli, struct job_pull *ret);
void job_pull_done(struct job_pull *pull);

/* In the keeper. The name of a layer, and a digest, are never pulled. */
bool job_pull_wanted(const struct cli *cli, const struct job_pull *pull, const char *ref);

/* These point into `pull`. */
struct lamina_pull_options job_pull_library_options(struct job_pull *pull);

/* Pulls `*ref` if that is wanted, and then replaces it with the image's digest. */
int job_pull(const struct cli *cli, struct job_pull *pull, char **ref);

/* The same for the job's own image, which with --stream goes on arriving until job_pull_done(). */
int job_pull_own(const struct cli *cli, struct job_pull *pull, char **ref);

/* Waits for the rest of it, with progress. The caller reports a failure, which is the library's. */
int job_stream_wait(struct job_pull *pull);

/* Fails if the program may have been shown files that are not the image's. */
int job_stream_check(const struct job_pull *pull);
