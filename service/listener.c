/* SPDX-License-Identifier: Apache-2.0 */
#include "listener.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdbool.h>
#include <string.h>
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

static int remove_if_dead(const struct sockaddr_un *address, bool links_too)
{
        _cleanup_close_ int probe = -EBADF;
        struct stat status;

        if (lstat(address->sun_path, &status) < 0)
                return errno == ENOENT ? 0 : -errno;
        if (!S_ISSOCK(status.st_mode) && !(links_too && S_ISLNK(status.st_mode)))
                return -EEXIST;

        probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (probe < 0)
                return -errno;
        if (connect(probe, (const struct sockaddr *) address, sizeof(*address)) == 0 || errno == EAGAIN)
                return -EADDRINUSE;
        if (errno != ECONNREFUSED && errno != ENOENT)
                return -errno;

        return unlink(address->sun_path) < 0 ? -errno : 0;
}

int listener_bind(const struct sockaddr_un *address, mode_t mode)
{
        _cleanup_close_ int lock = lock_directory(*address), fd = -EBADF;
        int r;

        if (lock < 0)
                return lock;

        r = remove_if_dead(address, false);
        if (r < 0)
                return r;

        /* bind() gives the file the socket's own mode, less the umask, so it is never too open. */
        fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0 || fchmod(fd, 0600) < 0 ||
            bind(fd, (const struct sockaddr *) address, sizeof(*address)) < 0 ||
            (mode != 0600 && chmod(address->sun_path, mode) < 0) || listen(fd, SOMAXCONN) < 0)
                return -errno;

        return TAKE_FD(fd);
}

int listener_open(const struct sockaddr_un *address)
{
        int fd = listener_bind(address, 0600);

        return fd < 0 ? log_error_errno(fd, "cannot listen on %s", address->sun_path) : fd;
}

int listener_link(const struct sockaddr_un *address, const char *link)
{
        struct sockaddr_un other = { .sun_family = AF_UNIX };

        if (strlen(link) >= sizeof(other.sun_path))
                return -ENAMETOOLONG;
        (void) stpcpy(other.sun_path, link);

        listener_unlink(address, link);
        return remove_if_dead(&other, true) ?: symlink(address->sun_path, link) < 0 ? -errno : 0;
}

void listener_unlink(const struct sockaddr_un *address, const char *link)
{
        char target[sizeof(address->sun_path) + 1] = "";

        if (readlink(link, target, sizeof(target) - 1) > 0 && strcmp(target, address->sun_path) == 0)
                (void) unlink(link);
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
