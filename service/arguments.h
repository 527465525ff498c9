/* SPDX-License-Identifier: Apache-2.0 */
/* laminad's command line. */
#pragma once

#include <stddef.h>

#define SNAPSHOTTERS_MAX 64

struct arguments {
        const char *root;   /* NULL for the default store */
        const char *bus;    /* "system", "user", "none" or an address */
        const char *listen; /* a path, "none", or NULL for beside the segment */
        const char *snapshotters[SNAPSHOTTERS_MAX];
        size_t n_snapshotters;
};

/* Returns 1 to go on, 0 after --help or --version, and -EINVAL after explaining wrong usage. */
int arguments_parse(int argc, char **argv, struct arguments *ret);
