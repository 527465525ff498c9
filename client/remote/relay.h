/* SPDX-License-Identifier: Apache-2.0 */
/* The service takes only files and pipes. For anything else, a thread copies to or from a pipe. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "base/stream.h"

struct relay {
        int fd;       /* what to send */
        int complete; /* for relayed input, an eventfd that is set if its pipe ends on purpose; or negative */

        bool running;
        int pipe[2];
        struct source *from;
        struct sink *to;
        struct fd_source fd_source;
        struct fd_sink fd_sink;
        pthread_t thread;
        atomic_bool stop;
        atomic_int result;
        struct saved_error error;
};

/* These two start no thread where the descriptor itself can be sent. */
int relay_from_fd(struct relay *relay, int fd);
int relay_to_fd(struct relay *relay, int fd);

/* A source that fails, even in place of ending, does not pass for a whole input. */
int relay_from_source(struct relay *relay, struct source *source);

/* The sink also gets empty writes while nothing comes, so that it can cancel by failing. */
int relay_to_sink(struct relay *relay, struct sink *sink);

/* Whether the copying has failed, so that the job can only be cancelled. */
static inline bool relay_has_failed(struct relay *relay)
{
        return relay && atomic_load(&relay->result) < 0;
}

/* Takes the job's result, and returns it unless the copying is what failed. */
int relay_close(struct relay *relay, int result);
