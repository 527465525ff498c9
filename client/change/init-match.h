/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Recognising init files in an upper directory. overlayfs copies a file up when only its mode, owner or times
 * change, and an init file may be a secret, so being there does not make it a change.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

enum init_match {
        INIT_NONE,
        INIT_DIRECTORY, /* the init layer has this directory too */
        INIT_UNCHANGED, /* it has the content of the init file at its path */
        INIT_CHANGED,   /* the init layer has something else at its path */
        INIT_MOVED,     /* an init file that was renamed or linked */
        INIT_COPIED,    /* another file with the content of one */
};

struct init_files;

/* For the tree `path`, from `dir_fd`. */
int init_files_new(int dir_fd, const char *path, bool user_xattr, struct init_files **ret);
void init_files_freep(struct init_files **files);

/* Returns an enum init_match for the file at `path` of the upper directory. `fd` is O_PATH. */
int init_files_match(const struct init_files *files, const char *path, int fd, const struct stat *st);
