/* SPDX-License-Identifier: Apache-2.0 */
/* The notes of the callers on the service's socket. Each is a symbolic link from a mount's id to a process.
 */
#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "bus/handover.h"
#include "bus/peer.h"
#include "log.h"

static int on_process_end(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                          void *peer)
{
        peer_leave(peer);
        return 0;
}

static int watch_process(struct peer *peer)
{
        _cleanup_close_ int fd = process_open(peer->process);
        int r = fd < 0 ? fd
                       : sd_event_add_io(peer->server->event, &peer->process_watch, fd, EPOLLIN,
                                         on_process_end, peer);

        if (r < 0)
                return r;

        TAKE_FD(fd);
        return sd_event_source_set_io_fd_own(peer->process_watch, true);
}

static int receive_note(struct server *server, const char *note)
{
        char name[PROCESS_NAME_SIZE] = "";
        struct process process;
        struct peer *peer;
        int r;

        if (readlinkat(server->socket_notes_fd, note, name, sizeof(name) - 1) < 0)
                return -errno;
        if (!process_parse(name, &process))
                return -EBADMSG;

        peer = peer_find(server, name);
        r = peer ? 0 : peer_new(server, name, &peer);
        if (r < 0)
                return r;

        peer->process = process;
        r = peer->process_watch ? 0 : watch_process(peer);
        if (r < 0 && r != -ESRCH)
                return r;

        r = peer_resources_add_mount(&peer->resources, strtoull(note, NULL, 10), NULL, -EBADF);
        if (!peer->process_watch)
                peer_leave(peer);
        return r;
}

/* The previous service may remove the directory between our opening and our locking it. */
static int lock_directory(const char *path)
{
        _cleanup_close_ int fd =
                mkdir(path, 0700) < 0 && errno != EEXIST ? -errno : handover_open_directory(path);
        struct stat st;

        if (fd < 0)
                return fd == -ENOENT ? -EWOULDBLOCK : fd;
        if (flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &st) < 0)
                return -errno;
        return st.st_nlink == 0 ? -EWOULDBLOCK : TAKE_FD(fd);
}

int handover_receive_socket(struct server *server, const char *path)
{
        _cleanup_(closedirp) DIR *notes = NULL;
        int fd = lock_directory(path);

        if (fd < 0)
                return fd;
        server->socket_notes_fd = fd;

        notes = opendir(path);
        if (!notes)
                return -errno;

        for (const struct dirent *note; (note = readdir(notes));) {
                int r = note->d_name[0] == '.' ? 0 : receive_note(server, note->d_name);

                if (r < 0)
                        log_warning_errno(r, "cannot take over mount %s", note->d_name);
        }
        return 0;
}

/* The directory stays if it has notes for a successor. */
void handover_socket_done(struct server *server, const char *path)
{
        _cleanup_close_ int fd = atomic_exchange(&server->socket_notes_fd, -EBADF);

        if (fd >= 0)
                (void) rmdir(path);
}
