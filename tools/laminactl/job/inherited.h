/* SPDX-License-Identifier: Apache-2.0 */
/* Keeping a stream's descriptors from the job's program: libcurl opens some without close-on-exec. */
#pragma once

#include <stddef.h>

/* Starts zeroed. */
struct inherited {
        int *fds;
        size_t n;
};

/* Notes those that are open now. */
void inherited_note(struct inherited *inherited);

/* In the program's process: all others end with its exec. Does nothing unless some were noted. */
void inherited_keep_only(const struct inherited *inherited);

void inherited_free(struct inherited *inherited);
