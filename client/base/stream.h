/* SPDX-License-Identifier: Apache-2.0 */
/* Where bytes come from and go to: a descriptor, part of an archive, a download. Failures set a message. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

struct source {
        /*
         * Returns at least one byte, or 0 at the end. Gives -EAGAIN after about 100 ms without data, so that
         * the reader can report progress and be cancelled. May be called from any thread, one at a time.
         */
        ssize_t (*read)(struct source *source, void *buffer, size_t size);
};

struct sink {
        int (*write)(struct sink *sink, const void *data, size_t size); /* all of it, or fails */
};

struct fd_source {
        struct source source;
        int fd;
};

void fd_source_init(struct fd_source *source, int fd);
