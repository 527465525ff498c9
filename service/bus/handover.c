/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/handover.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "bus/peer.h"
#include "log.h"

/* Each line of the file is a connection's unique name, a space, and a mount's id. */
struct handover {
        struct server *server;
        const struct peer *peer;
        FILE *file;
};

struct orphans {
        struct work work;
        struct ties ties;
};

/* Unique names mean something only on one run of one bus, which its id tells apart. */
static int file_path(struct server *server, char **ret)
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

        return asprintf(ret, "%s.mounts-%s", server->segment, SD_ID128_TO_STRING(id)) < 0 ? -ENOMEM : 0;
}

/* The segment may lie in /dev/shm, where anyone can plant a file. */
static int file_open(struct server *server, bool append, FILE **ret)
{
        _cleanup_free_ char *path = NULL;
        _cleanup_close_ int fd = -EBADF;
        struct stat st;
        int r;

        r = file_path(server, &path);
        if (r < 0)
                return r;

        fd = open(path,
                  (append ? O_WRONLY | O_CREAT | O_APPEND : O_RDONLY) | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
                  0600);
        if (fd < 0 || fstat(fd, &st) < 0)
                return -errno;
        if (!S_ISREG(st.st_mode) || st.st_uid != geteuid() || st.st_nlink != 1)
                return -EPERM;
        if (!append && unlink(path) < 0)
                return -errno;

        *ret = fdopen(fd, append ? "a" : "r");
        if (!*ret)
                return -errno;
        TAKE_FD(fd);
        return 0;
}

static void note_mount(void *userdata, uint64_t id)
{
        struct handover *handover = userdata;
        int r = handover->file ? 0 : file_open(handover->server, true, &handover->file);

        if (r >= 0 && fprintf(handover->file, "%s %" PRIu64 "\n", handover->peer->name, id) < 0)
                r = -errno;
        if (r < 0)
                log_warning_errno(r, "mount %" PRIu64 " will outlive its caller: cannot hand it over", id);
}

static void send_peer(struct peer *peer, void *userdata)
{
        struct handover *handover = userdata;

        handover->peer = peer;
        ties_leave_mounts(&peer->ties, note_mount, handover);
}

void handover_send(struct server *server)
{
        struct handover handover = { .server = server };

        peers_each(server, send_peer, &handover);
        if (handover.file && fclose(handover.file) != 0)
                log_warning_errno(-errno, "mounts will outlive their callers: cannot hand them over");
}

static void orphans_end(struct work *work)
{
        ties_close(&CONTAINER_OF(work, struct orphans, work)->ties);
}

static void orphans_free(struct work *work)
{
        free(CONTAINER_OF(work, struct orphans, work));
}

static void receive_line(struct server *server, char *line, struct ties *orphans)
{
        const char *name = strsep(&line, " ");
        uint64_t id = line ? strtoull(line, NULL, 10) : 0;
        struct peer *peer = NULL;
        int r;

        /* A line that was cut short names some other mount. */
        if (id == 0 || !strchr(line, '\n'))
                return;

        r = peer_get(server, name, &peer);
        if (r >= 0 || r == -ENXIO)
                r = ties_add_mount(peer ? &peer->ties : orphans, id, NULL);
        if (r < 0)
                log_warning_errno(r, "cannot take over mount %" PRIu64, id);
        peer_unref(peer);
}

void handover_receive(struct server *server)
{
        _cleanup_free_ struct orphans *orphans = malloc(sizeof(*orphans));
        char line[512];
        FILE *file = NULL;
        int r;

        r = orphans ? file_open(server, false, &file) : -ENOMEM;
        if (r < 0) {
                if (r != -ENOENT)
                        log_warning_errno(r, "cannot take over the previous service's mounts");
                return;
        }

        ties_init(&orphans->ties, server->store);
        while (fgets(line, sizeof(line), file))
                receive_line(server, line, &orphans->ties);
        (void) fclose(file);

        orphans->work = (struct work){ .run = orphans_end, .done = orphans_free };
        worker_submit(server->workers, &TAKE_PTR(orphans)->work);
}
