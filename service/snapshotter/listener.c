/* SPDX-License-Identifier: Apache-2.0 */
#include "listener.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "log.h"

#define LOCK_TRIES 100
#define LOCK_PAUSE_USEC 10000

/*
 * Keeps a second service from taking our socket for a dead one between bind() and listen(). Anyone who can
 * read the directory can hold this lock, so after a second we go on without it.
 */
static int lock_directory(struct sockaddr_un address)
{
        const char *path = dirname(address.sun_path);
        int fd;

        if (mkdir(path, 0755) < 0 && errno != EEXIST)
                return -errno;

        fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
                return -errno;

        for (int i = 0; i < LOCK_TRIES && flock(fd, LOCK_EX | LOCK_NB) < 0; i++)
                usleep(LOCK_PAUSE_USEC);
        return fd;
}

static int remove_if_dead(const struct sockaddr_un *address)
{
        _cleanup_close_ int probe = -EBADF;
        struct stat status;

        if (lstat(address->sun_path, &status) < 0)
                return errno == ENOENT ? 0 : -errno;
        if (!S_ISSOCK(status.st_mode))
                return -EEXIST;

        probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (probe < 0)
                return -errno;
        if (connect(probe, (const struct sockaddr *) address, sizeof(*address)) == 0 || errno == EAGAIN)
                return -EADDRINUSE;
        if (errno != ECONNREFUSED)
                return -errno;

        return unlink(address->sun_path) < 0 ? -errno : 0;
}

static int open_socket(const struct sockaddr_un *address)
{
        _cleanup_close_ int lock = lock_directory(*address), fd = -EBADF;
        int r;

        if (lock < 0)
                return lock;

        r = remove_if_dead(address);
        if (r < 0)
                return r;

        /* bind() gives the file the socket's own mode, so it is never open to others. */
        fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0 || fchmod(fd, 0600) < 0 ||
            bind(fd, (const struct sockaddr *) address, sizeof(*address)) < 0 || listen(fd, SOMAXCONN) < 0)
                return -errno;

        return TAKE_FD(fd);
}

int listener_open(const struct sockaddr_un *address)
{
        int fd = open_socket(address);

        return fd < 0 ? log_error_errno(fd, "cannot listen on %s", address->sun_path) : fd;
}

int listener_address(int fd, struct sockaddr_un *ret)
{
        struct sockaddr_un address = {};
        socklen_t size = sizeof(address);

        if (sd_is_socket_unix(fd, SOCK_STREAM, 1, NULL, 0) <= 0 ||
            getsockname(fd, (struct sockaddr *) &address, &size) < 0 || !address.sun_path[0] ||
            size > sizeof(address))
                return -ENOTSOCK;

        *ret = address;
        return 0;
}
