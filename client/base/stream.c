/* SPDX-License-Identifier: Apache-2.0 */
#include "base/stream.h"

#include <poll.h>

#include "base/error.h"

static ssize_t fd_source_read(struct source *source, void *buffer, size_t size)
{
        struct pollfd input = { .fd = ((struct fd_source *) source)->fd, .events = POLLIN };
        ssize_t n;

        if (poll(&input, 1, 100) <= 0)
                return -EAGAIN;

        n = read(input.fd, buffer, size);
        if (n >= 0)
                return n;
        return errno == EINTR || errno == EAGAIN ? -EAGAIN : error_errno(-errno, "cannot read the input");
}

void fd_source_init(struct fd_source *source, int fd)
{
        *source = (struct fd_source){ .source.read = fd_source_read, .fd = fd };
}
