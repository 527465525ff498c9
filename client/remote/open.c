/* SPDX-License-Identifier: Apache-2.0 */
/* Opening and closing a store through its service. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "kernel/host.h"
#include "records/superblock.h"
#include "remote/rebuilt.h"
#include "remote/remote.h"
#include "remote/request.h"

static bool is_own_store(const char *root)
{
        struct stat st;

        return host_is_rootless() && stat(root, &st) == 0 && st.st_uid == geteuid();
}

/* In a container the store may be at another path, or at none: then the path that was asked for decides. */
static int check_same_store(const struct remote *remote, const char *root)
{
        struct stat st;

        if (stat(root, &st) == 0 ? st.st_dev == remote->root_device && st.st_ino == remote->root_inode
                                 : strcmp(root, remote->info.root) == 0)
                return 0;

        if (strcmp(root, remote->info.root) == 0)
                return error_set(-EREMOTE,
                                 "the service has another store, at the same path in its own namespace");
        return error_set(-EREMOTE, "the service has another store, %s", remote->info.root);
}

static int map_segment(struct remote *remote, struct segment **ret)
{
        _cleanup_(request_done) struct request request;
        _cleanup_(reply_done) struct reply reply = { 0 };
        int fd, r;

        request_begin(&request, remote, "OpenSegment");
        r = request_send(&request, "h", &reply);
        if (r < 0)
                return r;

        reply_read(&reply.next, &fd);
        r = fd < 0 ? -EMFILE : segment_map(fd, false, ret);
        if (r == -EPROTO)
                return error_set(r, "this library cannot read the segment of Lamina %s",
                                 remote->info.version);
        return r < 0 ? error_errno(r, "cannot map the service's segment") : 0;
}

/* NULL unless we can read the store. The segment's directory may be open to all, so its owner must be right.
 */
static char *socket_beside_segment(const char *root)
{
        _cleanup_close_ int root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
        _cleanup_close_ int table_fd = openat(root_fd, STORE_TABLE, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
        _cleanup_free_ char *path = NULL;
        struct superblock superblock;
        struct stat store, socket;

        if (table_fd < 0 || superblock_read(table_fd, &superblock) < 0 ||
            asprintf(&path, "%s" LAMINA_SOCKET_SUFFIX, superblock.segment_path) < 0)
                return NULL;
        if (fstat(root_fd, &store) < 0 || lstat(path, &socket) < 0 ||
            (socket.st_uid != 0 && socket.st_uid != store.st_uid))
                return NULL;
        return TAKE_PTR(path);
}

static int attach(lamina_store *store, const char *bus, bool any_store)
{
        _cleanup_(service_freep) struct remote *remote = NULL;
        _cleanup_free_ char *socket = any_store ? NULL : socket_beside_segment(store->root);
        char *root;
        int r;

        r = service_connect(bus, is_own_store(store->root), socket, store->timeout_usec, &remote);
        if (r >= 0 && !any_store)
                r = check_same_store(remote, store->root);
        if (r >= 0)
                r = map_segment(remote, &store->segment);
        if (r < 0)
                return r;

        store->segment_path = strdup(remote->info.segment);
        root = store->segment_path ? strdup(remote->info.root) : NULL;
        if (!root)
                return error_oom();

        free(store->root);
        store->root = root;
        text_copy(store->id, sizeof(store->id), remote->info.store_id);
        remote->keyspace = *store->keyspace ? store->keyspace : NULL;
        store->remote = TAKE_PTR(remote);
        store->check_segment = rebuilt_check;
        return 0;
}

int remote_open(lamina_store *store, const struct lamina_store_options *options, bool root_given, int reason)
{
        struct saved_error direct;
        int r;

        error_save(&direct);
        r = attach(store, options->bus, reason == 0 && !root_given);
        if (r >= 0)
                return 0;

        if (reason < 0)
                return error_prefix(reason, "%s; and the service cannot stand in", direct.message);
        return error_prefix(r, "cannot open %s through the service", root_given ? store->root : "the store");
}

/* A client that has changed nothing has deferred nothing, and may not be allowed to ask. */
int remote_drain(lamina_store *store)
{
        _cleanup_(request_done) struct request request = { 0 };

        if (!atomic_exchange(&store->remote->may_have_deleted, false))
                return 0;

        request_begin(&request, store->remote, "Drain");
        request.void_without_service = true;
        request_options(&request);
        return request_send(&request, "", NULL);
}

void remote_close(lamina_store *store)
{
        if (!store->forked)
                (void) remote_drain(store);
        service_freep(&store->remote);
}
