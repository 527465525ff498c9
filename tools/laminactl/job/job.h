/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A job is a program with a layer, by default a throwaway one: what run and exec share. It takes three
 * processes.
 *
 *     front    the one that the user started. It passes signals on and returns the status.
 *     keeper   holds the store, the layer and the mount, in a mount namespace and a process group of its own.
 *     program  is in the front's process group, so that it can use the terminal.
 *
 * Whichever of the front and the keeper is killed, even with its whole group, the other ends every process of
 * the job and lets go of the layer.
 */
#pragma once

#include "job/config.h"
#include "output/message.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

#define JOB_DIRECTORIES_MAX 4

struct job {
        struct cli *cli;
        char *ref;  /* the first argument, or the digest of the image that was pulled for it */
        char *name; /* of the layer */
        lamina_layer *layer;
        lamina_mountpoint *mountpoint;
        const char *tree;   /* where it is mounted */
        const char *bundle; /* the directory that has the tree as rootfs; NULL for none */
        const struct lamina_mount_options *mount_options;
        char image[LAMINA_DIGEST_SIZE]; /* that the layer came from; empty for none */
        const char *store_root;         /* the program's process may not ask the library */
        struct image_config config;     /* empty unless the kind wants it */
        bool config_unknown;            /* and the user has been told */
};

struct job_kind {
        bool wants_config;
        bool wants_bundle;
        bool for_runtime;           /* which may have to reach the tree as another user */
        const char *const *covered; /* the directories that get other mounts, up to a NULL; may be NULL */
        /* Fills in the directories that the program needs in the tree, up to a NULL. May be NULL. */
        void (*list_directories)(const struct job *job, const char *ret[static JOB_DIRECTORIES_MAX + 1]);
        /* Runs in the program's process. Returns, with an exit status, only if it fails. */
        int (*become_program)(const struct job *job);
};

extern const struct cli_option job_options[];

/* Runs a job on the ref in the first argument, and returns the exit status. */
int job_run(struct cli *cli, const struct job_kind *kind);

/* As execvp(), but says why it failed and returns the status for that. */
int job_exec(char *const *words);
