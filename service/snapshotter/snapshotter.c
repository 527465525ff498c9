/* SPDX-License-Identifier: Apache-2.0 */
#include "snapshotter.h"

#include <fcntl.h>
#include <string.h>
#include <sys/queue.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "differ.h"
#include "listener.h"
#include "log.h"
#include "prefetch.h"
#include "settings.h"
#include "snapshots.h"

#define SNAPSHOTS "containerd.services.snapshots.v1.Snapshots"
#define DIFF "containerd.services.diff.v1.Diff"

struct snapshotter {
        LIST_ENTRY(snapshotter) link;
        struct settings settings;
        struct snapshots snapshots;
        struct grpc_server *server;
        int listen_fd;
        int keyspace_fd; /* holds the lock of lock_keyspace() */
        bool made_socket;
};

static const struct grpc_method methods[] = {
        { SNAPSHOTS, "Prepare", &wire__create_request__descriptor, snapshots_prepare },
        { SNAPSHOTS, "View", &wire__create_request__descriptor, snapshots_view },
        { SNAPSHOTS, "Mounts", &wire__key_request__descriptor, snapshots_mounts },
        { SNAPSHOTS, "Commit", &wire__commit_request__descriptor, snapshots_commit },
        { SNAPSHOTS, "Remove", &wire__key_request__descriptor, snapshots_remove },
        { SNAPSHOTS, "Stat", &wire__key_request__descriptor, snapshots_stat },
        { SNAPSHOTS, "Update", &wire__update_request__descriptor, snapshots_update },
        { SNAPSHOTS, "List", &wire__list_request__descriptor, snapshots_list },
        { SNAPSHOTS, "Usage", &wire__key_request__descriptor, snapshots_usage },
        { SNAPSHOTS, "Cleanup", &wire__empty__descriptor, snapshots_cleanup },
        { DIFF, "Apply", &wire__apply_request__descriptor, differ_apply },
        {},
};

/* Used by the main thread alone. */
static LIST_HEAD(, snapshotter) snapshotters;

static void warn_if_repeated(const char *spec, const char *name, bool repeated)
{
        if (repeated)
                log_warning("--snapshotter \"%s\" gives %s more than once, and the last one counts", spec,
                            name);
}

static int read_settings(const char *spec, int listen_fd, struct settings *settings)
{
        const char *reason = spec ? settings_parse(spec, settings) : NULL;

        if (reason) {
                log_error("invalid --snapshotter \"%s\": %s", spec, reason);
                return -EINVAL;
        }
        warn_if_repeated(spec, "keyspace", settings->repeats_keyspace);
        warn_if_repeated(spec, "containerd-root", settings->repeats_containerd_root);
        warn_if_repeated(spec, "share", settings->repeats_share);

        if (listen_fd >= 0 && listener_address(listen_fd, &settings->address) < 0) {
                log_error("descriptor %d is not a listening Unix stream socket with a path", listen_fd);
                return -ENOTSOCK;
        }
        return 0;
}

static int choose_keyspace(struct snapshotter *snapshotter)
{
        struct settings *settings = &snapshotter->settings;
        struct snapshotter *other;
        int r;

        r = settings_complete(settings);
        if (r < 0)
                return log_error_errno(r, "cannot resolve %s", settings->address.sun_path);

        for (other = LIST_FIRST(&snapshotters); other; other = LIST_NEXT(other, link))
                if (other != snapshotter && strcmp(other->settings.keyspace, settings->keyspace) == 0) {
                        log_error(
                                "cannot serve keyspace \"%s\" on both %s and %s: each containerd would remove the other's snapshots",
                                settings->keyspace, other->settings.address.sun_path,
                                settings->address.sun_path);
                        return -EEXIST;
                }
        return 0;
}

/*
 * The same between processes. Each keyspace stands for one byte of the store's directory. A directory takes
 * only read locks, so each service takes one, and then looks for another's.
 */
static int lock_keyspace(struct snapshotter *snapshotter)
{
        const struct settings *settings = &snapshotter->settings;
        const char *root = lamina_store_root(snapshotter->snapshots.store);
        const off_t byte = (off_t) (XXH64(settings->keyspace, strlen(settings->keyspace), 0) >> 2);
        struct flock own = { .l_type = F_RDLCK, .l_start = byte, .l_len = 1 };
        struct flock other = { .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };
        int fd;

        fd = snapshotter->keyspace_fd = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0 || fcntl(fd, F_OFD_SETLK, &own) < 0 || fcntl(fd, F_OFD_GETLK, &other) < 0)
                return log_error_errno(-errno, "cannot lock keyspace \"%s\" of %s", settings->keyspace, root);

        if (other.l_type != F_UNLCK) {
                log_error(
                        "cannot serve keyspace \"%s\" on %s, since another laminad serves it: each containerd would remove the other's snapshots",
                        settings->keyspace, settings->address.sun_path);
                return -EEXIST;
        }
        return 0;
}

static int open_store(const char *root, const char *keyspace, lamina_store **ret)
{
        struct lamina_store_options options = {
                .struct_size = sizeof(options),
                .flags = LAMINA_STORE_DIRECT,
                .keyspace = keyspace,
        };
        int r;

        r = lamina_store_open(root, &options, ret);
        if (r < 0)
                log_error("%s", lamina_last_error());
        return r;
}

static int open_snapshots(const char *root, const struct settings *settings, struct snapshots *snapshots)
{
        int r;

        r = open_store(root, settings->keyspace, &snapshots->store);
        if (r >= 0)
                r = open_store(root, NULL, &snapshots->native);
        if (r < 0)
                return r;

        /* containerd joins and splits mount options at these, and has no escape for them. */
        root = lamina_store_root(snapshots->store);
        if (strpbrk(root, ":,\\")) {
                log_error("cannot serve %s to containerd: the path has a colon, a comma or a backslash",
                          root);
                return -EINVAL;
        }

        snapshots->settings = settings;
        snapshots_read_overlay_defaults(snapshots);

        r = write_behind_new(snapshots->store, &snapshots->write_behind);
        if (r >= 0)
                r = differ_new(&snapshots->differ);
        if (r >= 0 && settings->pull)
                r = prefetcher_new(snapshots->native, settings, &snapshots->prefetcher);
        return r < 0 ? log_error_errno(r, "cannot start the snapshotter") : 0;
}

static int start(struct snapshotter *snapshotter, const char *root, const char *spec, int listen_fd)
{
        const struct grpc_service service = {
                .methods = methods,
                .userdata = &snapshotter->snapshots,
        };
        struct settings *settings = &snapshotter->settings;
        int r;

        r = read_settings(spec, listen_fd, settings);
        if (r < 0)
                return r;

        if (listen_fd < 0) {
                listen_fd = snapshotter->listen_fd = listener_open(&settings->address);
                if (listen_fd < 0)
                        return listen_fd;
                snapshotter->made_socket = true;
        }

        r = choose_keyspace(snapshotter);
        if (r >= 0)
                r = open_snapshots(root, settings, &snapshotter->snapshots);
        if (r >= 0)
                r = lock_keyspace(snapshotter);
        if (r < 0)
                return r;

        r = grpc_server_start(listen_fd, &service, &snapshotter->server);
        if (r < 0)
                return log_error_errno(r, "cannot serve %s", settings->address.sun_path);

        snapshotter->listen_fd = listen_fd;
        log_info("serving containerd on %s, in keyspace %s", settings->address.sun_path, settings->keyspace);
        return 0;
}

int snapshotter_start(const char *root, const char *spec, int listen_fd, struct snapshotter **ret)
{
        struct snapshotter *snapshotter = calloc(1, sizeof(*snapshotter));
        int r;

        if (!snapshotter)
                return log_error_errno(-ENOMEM, "cannot start the snapshotter");
        snapshotter->listen_fd = snapshotter->keyspace_fd = -EBADF;
        LIST_INSERT_HEAD(&snapshotters, snapshotter, link);

        r = start(snapshotter, root, spec, listen_fd);
        if (r < 0) {
                snapshotter_stop(snapshotter);
                return r;
        }

        *ret = snapshotter;
        return 0;
}

void snapshotter_stop(struct snapshotter *snapshotter)
{
        if (!snapshotter)
                return;

        /* A successor may start as soon as the socket is gone. */
        closep(&snapshotter->keyspace_fd);

        /* While we still listen, no successor can have replaced the file. */
        if (snapshotter->made_socket)
                unlink(snapshotter->settings.address.sun_path);

        grpc_server_stop(snapshotter->server);
        closep(&snapshotter->listen_fd);
        prefetcher_free(snapshotter->snapshots.prefetcher);
        differ_free(snapshotter->snapshots.differ);
        write_behind_free(snapshotter->snapshots.write_behind);
        lamina_store_close(snapshotter->snapshots.native);
        lamina_store_close(snapshotter->snapshots.store);
        LIST_REMOVE(snapshotter, link);
        free(snapshotter);
}

int snapshotter_socket_matches(const char *spec, int fd)
{
        _cleanup_free_ char *wanted = NULL, *bound = NULL;
        struct sockaddr_un address;
        struct settings settings;

        if (settings_parse(spec, &settings) || listener_address(fd, &address) < 0)
                return 0;

        wanted = realpath(settings.address.sun_path, NULL);
        bound = realpath(address.sun_path, NULL);
        return wanted && bound && strcmp(wanted, bound) == 0;
}
