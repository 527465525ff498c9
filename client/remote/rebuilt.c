/* SPDX-License-Identifier: Apache-2.0 */
#include "remote/rebuilt.h"

#include <sys/stat.h>

#include "common/closed-stdio.h"
#include "remote/request.h"
#include "shm/client.h"
#include "shm/wait.h"

static bool has_clients(const struct segment *segment)
{
        for (client_id id = 1; id < client_limit(segment); id++)
                if (!client_is_dead(segment, id))
                        return true;
        return false;
}

/* A service keeps its segment for as long as it runs. Its own socket closes with it, but a bus does not. */
static bool service_may_have_changed(const lamina_store *store, const struct stat *ours)
{
        struct remote *remote = store->remote;
        bool is_direct, has_ended;

        pthread_rwlock_rdlock(&remote->lock);
        is_direct = connection_is_direct(remote->connection);
        has_ended = connection_has_ended(remote->connection);
        pthread_rwlock_unlock(&remote->lock);

        if (remote->n_successors != remote->n_successors_checked)
                return true;
        return is_direct ? has_ended : ours->st_nlink == 0 || !has_clients(store->segment);
}

static int compare_with_service(struct remote *remote, const struct stat *ours)
{
        const unsigned n_successors = remote->n_successors;
        _cleanup_(request_done) struct request request;
        _cleanup_(reply_done) struct reply reply = { 0 };
        _cleanup_close_ int fd = -EBADF;
        struct stat theirs;
        GUARD_STDIO();
        int r;

        request_begin(&request, remote, "OpenSegment");
        request.void_without_service = true;
        r = request_send(&request, "h", &reply);
        if (r < 0)
                return error_prefix(r,
                                    "cannot ask the service whether the store's segment is still the same");

        /* Reads go on without a service. But one on another segment has, by default, another socket too. */
        if (!reply.message && ours->st_nlink == 0)
                return error_set(
                        -ESTALE,
                        "the store's segment has been deleted, and its service has ended (open it again)");
        if (!reply.message)
                return 0;

        reply_read(&reply.next, &fd);
        if (fd < 0 || fstat(fd, &theirs) < 0)
                return error_errno(fd < 0 ? -EMFILE : -errno, "cannot examine the service's segment");

        if (theirs.st_dev != ours->st_dev || theirs.st_ino != ours->st_ino)
                remote->is_outdated = true;
        else
                remote->n_successors_checked = n_successors;
        return 0;
}

static int look(const lamina_store *store)
{
        struct stat ours;
        NO_CANCEL();

        if (fstat(segment_fd(store->segment), &ours) < 0)
                return error_errno(-errno, "cannot examine the store's segment");
        return service_may_have_changed(store, &ours) ? compare_with_service(store->remote, &ours) : 0;
}

/* Looks once in a tick of the coarse clock, which keeps system calls out of lookups. A restart takes longer.
 */
int rebuilt_check(const lamina_store *store)
{
        struct remote *remote = store->remote;
        const uint32_t now = clock_msec();

        if (!remote->is_outdated &&
            (remote->checked_msec != now || remote->n_successors != remote->n_successors_checked)) {
                int r = look(store);

                if (r < 0)
                        return r;
                remote->checked_msec = now;
        }

        if (remote->is_outdated)
                return error_set(-ESTALE,
                                 "the store's segment has been rebuilt since it was opened (open it again)");
        return 0;
}
