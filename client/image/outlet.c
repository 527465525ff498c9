/* SPDX-License-Identifier: Apache-2.0 */
#include "image/outlet.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/error.h"

static int outlet_write(struct sink *sink, const void *data, size_t size)
{
        struct outlet *outlet = (struct outlet *) sink;
        struct iovec rest = { (void *) data, size };

        while (rest.iov_len > 0) {
                ssize_t n = pwritev2(outlet->fd, &rest, 1, -1, outlet->write_flags);
                int r;

                if (n < 0 && errno == EOPNOTSUPP && outlet->write_flags != 0)
                        outlet->write_flags = 0;
                else if (n < 0 && errno != EAGAIN && errno != EINTR)
                        return error_errno(-errno, "cannot write the output");
                if (n > 0)
                        rest = (struct iovec){ (char *) rest.iov_base + n, rest.iov_len - n };
                if (rest.iov_len == 0)
                        break;

                do {
                        r = observer_progress(outlet->observer, "write", "", 0, 0);
                        if (r < 0)
                                return r;
                } while (poll(&(struct pollfd){ .fd = outlet->fd, .events = POLLOUT }, 1, 100) <= 0);
        }
        return 0;
}

void outlet_init(struct outlet *outlet, int fd, struct observer *observer)
{
        struct stat status;
        bool can_stall = fstat(fd, &status) >= 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));

        /* O_NONBLOCK would change the descriptor for all who share it. */
        *outlet = (struct outlet){ { outlet_write }, fd, can_stall ? RWF_NOWAIT : 0, observer };
}
