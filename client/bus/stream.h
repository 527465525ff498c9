/* SPDX-License-Identifier: Apache-2.0 */
/* The service takes only files and pipes. For any other descriptor, a thread copies to or from a pipe. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct stream {
        int fd;       /* what to send */
        int complete; /* for relayed input, an eventfd that is set if its pipe ends on purpose; or negative */

        bool relayed;
        int from;
        int to;
        int pipe[2];
        int stop;
        pthread_t thread;
        atomic_int result;
};

int stream_open(struct stream *stream, int fd, bool is_output);

/* Whether the copying has failed, so that the job can only be cancelled. */
static inline bool stream_has_failed(struct stream *stream)
{
        return stream && atomic_load(&stream->result) < 0;
}

/* Takes the job's result, and returns it unless the copying failed. */
int stream_close(struct stream *stream, int result);
