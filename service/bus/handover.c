/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A service's notes are in a directory beside the segment, whose name ends in the service's unique name. Each
 * is a symbolic link from a mount's id to its caller's unique name, so it is made and moved in one step.
 */
#include "bus/handover.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "bus/peer.h"
#include "log.h"

#define BUS_NAME_SIZE 256
#define ID_SIZE 24

struct orphans {
        struct work work;
        struct peer_resources resources;
};

/* Unique names mean something only on one run of one bus, which its id tells apart. */
static int find_prefix(struct server *server, char **ret)
{
        _cleanup_(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        const char *text;
        sd_id128_t id;
        int r;

        r = sd_bus_call_method(server->bus, "org.freedesktop.DBus", "/org/freedesktop/DBus",
                               "org.freedesktop.DBus", "GetId", NULL, &reply, NULL);
        if (r >= 0)
                r = sd_bus_message_read(reply, "s", &text);
        if (r >= 0)
                r = sd_id128_from_string(text, &id);
        if (r < 0)
                return r;

        return asprintf(ret, "%s.mounts-%s-", server->segment, SD_ID128_TO_STRING(id)) < 0 ? -ENOMEM : 0;
}

static int directory_path(const struct server *server, const char *service, char **ret)
{
        if (!server->notes_prefix)
                return -ENOENT;
        return asprintf(ret, "%s%s", server->notes_prefix, service) < 0 ? -ENOMEM : 0;
}

/* The segment may lie in /dev/shm, where anyone can plant a directory. */
int handover_open_directory(const char *path)
{
        _cleanup_close_ int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        struct stat st;

        if (fd < 0 || fstat(fd, &st) < 0)
                return -errno;
        return st.st_uid == geteuid() && !(st.st_mode & (S_IWGRP | S_IWOTH)) ? TAKE_FD(fd) : -EPERM;
}

static int own_path(const struct server *server, char **ret)
{
        const char *name;
        int r = sd_bus_get_unique_name(server->bus, &name);

        return r < 0 ? r : directory_path(server, name, ret);
}

static int make_own_directory(struct server *server)
{
        _cleanup_free_ char *path = NULL;
        int r;

        if (server->notes_path)
                return 0;

        r = own_path(server, &path);
        if (r >= 0)
                r = mkdir(path, 0700) < 0 ? -errno : handover_open_directory(path);
        if (r < 0)
                return r;

        server->notes_fd = r;
        server->notes_path = TAKE_PTR(path);
        return 0;
}

static void note_mount(void *userdata, uint64_t id)
{
        const struct peer *peer = userdata;
        struct server *server = peer->server;
        const bool on_bus = peer->name[0] == ':';
        int r = on_bus ? make_own_directory(server) : peer->process.pid == 0 ? -ESRCH : 0;
        char note[ID_SIZE];

        (void) snprintf(note, sizeof(note), "%" PRIu64, id);
        if (r >= 0 &&
            symlinkat(on_bus ? peer->name : PROCESS_NAME(peer->process),
                      on_bus ? server->notes_fd : server->socket_notes_fd, note) < 0 &&
            errno != EEXIST)
                r = -errno;
        if (r < 0)
                log_warning_errno(r, "mount %" PRIu64 " will outlive its caller: cannot hand it over", id);
}

/* Without its bus a caller has disconnected, and what was tied to it ends. */
static void send_peer(struct peer *peer, void *has_bus)
{
        if (peer->name[0] != ':' || *(const bool *) has_bus)
                peer_resources_leave_mounts(&peer->resources, note_mount, peer);
}

void handover_send(struct server *server, bool has_bus)
{
        peers_each(server, send_peer, &has_bus);
}

void handover_forget(const struct server *server, uint64_t id)
{
        char note[ID_SIZE];

        (void) snprintf(note, sizeof(note), "%" PRIu64, id);
        (void) unlinkat(server->notes_fd, note, 0);
        (void) unlinkat(server->socket_notes_fd, note, 0);
}

static void orphans_end(struct work *work)
{
        peer_resources_close(&CONTAINER_OF(work, struct orphans, work)->resources);
}

static void orphans_free(struct work *work)
{
        free(CONTAINER_OF(work, struct orphans, work));
}

static int receive_note(struct server *server, int directory_fd, const char *note,
                        struct peer_resources *orphans)
{
        char caller[BUS_NAME_SIZE] = "";
        struct peer *peer = NULL;
        int r;

        r = make_own_directory(server);
        if (r < 0)
                return r;

        /* Another successor may have taken it. */
        if (readlinkat(directory_fd, note, caller, sizeof(caller) - 1) < 0 ||
            renameat(directory_fd, note, server->notes_fd, note) < 0)
                return errno == ENOENT ? 0 : -errno;

        r = peer_get(server, caller, &peer);
        if (r >= 0 || r == -ENXIO)
                r = peer_resources_add_mount(peer ? &peer->resources : orphans, strtoull(note, NULL, 10),
                                             NULL, -EBADF);
        peer_unref(peer);
        return r;
}

static int receive_directory(struct server *server, const char *path)
{
        _cleanup_close_ int fd = handover_open_directory(path);
        _cleanup_free_ struct orphans *orphans = NULL;
        DIR *notes;

        if (fd < 0)
                return fd;

        orphans = malloc(sizeof(*orphans));
        notes = orphans ? fdopendir(fd) : NULL;
        if (!notes)
                return -errno;
        TAKE_FD(fd);

        peer_resources_init(&orphans->resources, server);
        for (const struct dirent *note; (note = readdir(notes));) {
                int r = note->d_name[0] == '.'
                                ? 0
                                : receive_note(server, dirfd(notes), note->d_name, &orphans->resources);

                if (r < 0)
                        log_warning_errno(r, "cannot take over mount %s", note->d_name);
        }
        (void) closedir(notes);
        (void) rmdir(path);

        orphans->work = (struct work){ .run = orphans_end, .done = orphans_free };
        worker_submit(server->workers, &TAKE_PTR(orphans)->work);
        return 0;
}

void handover_receive_from(struct server *server, const char *name)
{
        _cleanup_free_ char *path = NULL;
        int r = directory_path(server, name, &path) ?: receive_directory(server, path);

        if (r < 0 && r != -ENOENT)
                log_warning_errno(r, "cannot take over the previous service's mounts");
}

/* One that is still there may have noted a mount, and not yet made it a lasting one. */
static bool has_left(struct server *server, const char *name)
{
        struct peer *peer = NULL;
        int r = peer_get(server, name, &peer);

        peer_unref(peer);
        return r == -ENXIO;
}

static int receive_all(struct server *server)
{
        const char *slash = strrchr(server->notes_prefix, '/');
        const char *start = slash ? slash + 1 : server->notes_prefix;
        _cleanup_free_ char *parent = strndup(server->notes_prefix, (size_t) (start - server->notes_prefix));
        DIR *neighbours = parent ? opendir(*parent ? parent : ".") : NULL;
        size_t length = strlen(start);

        if (!neighbours)
                return -errno;

        for (const struct dirent *entry; (entry = readdir(neighbours));)
                if (strncmp(entry->d_name, start, length) == 0 && has_left(server, entry->d_name + length))
                        handover_receive_from(server, entry->d_name + length);
        (void) closedir(neighbours);
        return 0;
}

void handover_receive(struct server *server)
{
        char *prefix = NULL;
        int r = find_prefix(server, &prefix);

        if (r >= 0) {
                server->notes_prefix = prefix;
                r = receive_all(server);
        }
        if (r < 0)
                log_warning_errno(r, "cannot take over the previous service's mounts");
}

/* The directory stays if it has notes for a successor. */
void handover_done(struct server *server)
{
        if (server->notes_path)
                (void) rmdir(server->notes_path);
        closep(&server->notes_fd);
        free(server->notes_path);
        free(server->notes_prefix);
}
