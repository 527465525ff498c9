/* SPDX-License-Identifier: Apache-2.0 */
/* Where bytes come from and go to: a descriptor, part of an archive, a download. Failures set a message. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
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

/* A descriptor as a sink that can be cancelled while its reader stalls. */
struct fd_sink {
        struct sink sink;
        int fd;
        int write_flags; /* O_NONBLOCK would change the descriptor for all who share it */
        bool in_pieces;  /* it may block, so it gets only what poll() has promised room for */
        int (*stalled)(void *userdata);
        void *userdata;
        uint64_t written;
};

/* `stalled` is called at least every 100 ms while a write waits. Its negative result ends the write. */
void fd_sink_init(struct fd_sink *sink, int fd, int (*stalled)(void *userdata), void *userdata);
