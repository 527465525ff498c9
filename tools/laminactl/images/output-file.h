/* SPDX-License-Identifier: Apache-2.0 */
/* A file that appears whole or not at all, and replaces an older one only then. A device or a FIFO is just
 * written. */
#pragma once

struct output_file {
        int fd;
        const char *path; /* as the user gave it */
        char *target;     /* with symlinks resolved; NULL if `fd` is the path itself */
        char *temporary;  /* the name that the file has meanwhile, if it has one */
};

/* These return 0, or say why not and return an exit status. */
int output_file_open(struct output_file *file, const char *path);
int output_file_finish(struct output_file *file);

void output_file_discard(struct output_file *file);
