/* SPDX-License-Identifier: Apache-2.0 */
/* Files without a name, for bytes that must be read twice. They go with the process, however it ends. */
#pragma once

#include <lamina.h>

#include "base/observer.h"
#include "base/stream.h"
#include "prune/min-free.h"

struct spool {
        struct sink sink; /* appends */
        int fd;
        uint64_t size;
        struct min_free min_free; /* without limits, unless the file is in the store */
        struct observer *observer;
};

#define SPOOL_INIT                                                                                           \
        {                                                                                                    \
                .fd = -EBADF                                                                                 \
        }

/* In the store, which is sized for images; in $TMPDIR or /var/tmp for a client that may not write there. */
int spool_open(struct spool *spool, lamina_store *store, struct observer *observer);
void spool_init(struct spool *spool, int fd); /* takes over an empty file */
void spool_close(struct spool *spool);

/* Part of a file. Leaves the descriptor's position alone, so that threads can share it. */
struct slice {
        struct source source;
        int fd;
        uint64_t offset, end;
};

void slice_init(struct slice *slice, int fd, uint64_t offset, uint64_t size);
