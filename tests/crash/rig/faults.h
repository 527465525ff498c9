/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A bad disk. The test programs define libc's calls that change files, and so the library, which is
 * unchanged, calls these. They do nothing special until a process sets `faults`.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

enum call_kind {
        CALL_CHANGES, /* such as unlinkat() and fchown(), which are never made to fail */
        CALL_WRITES,
        CALL_FLUSHES,
};

struct faults {
        bool skip_table_flushes; /* report success, and do nothing */
        bool skip_tree_flushes;

        enum call_kind least; /* lesser calls are not counted */
        const char *only;     /* if set, nor are calls of any other name */
        int error;            /* what the call gives... */
        bool deadly;          /* ...unless it kills the process instead */
        unsigned first;       /* the call that fails, from 1 */
        bool lasting;         /* all later ones do too */

        atomic_uint n_calls;
        char failed[16]; /* the name of the first that did */
        bool lost_tree;  /* a flush of something other than the table has failed */
};

extern struct faults *faults;
