/* SPDX-License-Identifier: Apache-2.0 */
/* Finding what some trees change when they are stacked on others. Knows nothing of the store. */
#pragma once

#include "change/init-match.h"
#include "unpack/inode.h"
#include "unpack/unpack.h"

struct change_set {
        struct lower_trees top; /* whose changes these are */
        struct lower_trees base;
        const char *init; /* the init tree under the first of `top`, from the same directory; or NULL */
        bool hides_base;  /* the lowest of `top` has an opaque root */
        bool user_xattr;
};

struct change {
        enum lamina_change_kind kind;
        const char *path; /* "." for the root */
        mode_t mode;
        bool replaces; /* a directory that hides all that the base has in it */

        /* Unless it is a deletion. The descriptor is O_PATH, and holds what `inode` describes. */
        int fd;
        const struct inode *inode;
        enum init_match init; /* never INIT_UNCHANGED, which is no change */
};

typedef int (*change_visitor)(void *userdata, const struct change *change);

enum compare_style {
        COMPARE_LIST, /* in order of names, with a deletion for each name that a replaced directory lost */
        COMPARE_TAR,  /* in order of the names in a tar, where one opaque marker stands for those */
};

/*
 * Calls `visit` for each change until it fails, a directory before what is in it. Each path is opened below
 * its tree's root through no symlink, so a tree that changes meanwhile cannot lead the walk out of it.
 */
int changes_compare(const struct change_set *set, enum compare_style style, change_visitor visit,
                    void *userdata);

/* Whether two files have the same type, mode, owner and xattrs. */
bool same_attributes(const struct tar_entry *a, const struct tar_entry *b);
