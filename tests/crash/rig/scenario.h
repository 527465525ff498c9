/* SPDX-License-Identifier: Apache-2.0 */
/* One call of the library, with what the store may look like if it is cut short. */
#pragma once

#include "rig/audit.h"

struct scenario {
        const char *name;
        void (*prepare)(struct world *world); /* adds to a store that has the image "base" */
        int (*act)(lamina_store *store);

        /* As describe_store() gives them. Only a call that is not atomic has states in between. */
        const char *before;
        const char *between[3];
        const char *after;

        int repeated;      /* the error that it gives if it has been done already, if any */
        bool opens;        /* opening the store is under trial too, so nobody else has it open */
        bool is_first;     /* there is no store yet */
        bool damaged;      /* a check has something to find until it is done */
        bool unflushed;    /* what `prepare` does would not survive a power cut */
        bool unlisted;     /* it takes a lock of the kernel's, which is not in the list of locks */
        const char *point; /* the only crash point to try, where all would take too long */
        const char *call;  /* likewise, the only call to fail */
};

extern const struct scenario scenarios[];
extern const size_t n_scenarios;
