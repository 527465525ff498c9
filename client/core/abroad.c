/* SPDX-License-Identifier: Apache-2.0 */
#include "core/abroad.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>

#include "records/format.h"
#include "shm/client.h"

struct visit {
        int namespace_fd;
        int fd;
        int result;
};

pid_t abroad_next_holder(const lamina_store *store, slot_id id, struct hold_cursor *cursor)
{
        struct client_view client;
        uint32_t holder;

        while (hold_next(store->segment, id, cursor, &holder))
                if (!(holder & HOLDER_SLOT) && client_describe(store->segment, holder, &client) &&
                    client.pid > 0)
                        return (pid_t) client.pid;
        return 0;
}

int abroad_open(const lamina_store *store, pid_t pid, const char *path)
{
        _cleanup_free_ char *full = NULL;
        int fd;

        if ((path[0] == '/'
                     ? asprintf(&full, "/proc/%d/root%s", pid, path)
                     : asprintf(&full, "/proc/%d/root%s/" STORE_LAYERS "/%s", pid, store->root, path)) < 0) {
                full = NULL;
                return -ENOMEM;
        }

        fd = open(full, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        return fd < 0 ? -errno : fd;
}

/* The kernel copies only mounts of the caller's namespace, so a thread goes there, and ends there. */
static void *clone_there(void *argument)
{
        struct visit *visit = argument;

        if (unshare(CLONE_FS) == 0 && setns(visit->namespace_fd, CLONE_NEWNS) == 0)
                visit->result = open_tree(visit->fd, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
        if (visit->result < 0)
                visit->result = -errno;
        return NULL;
}

int abroad_clone(pid_t pid, int fd)
{
        _cleanup_close_ int namespace_fd = -EBADF;
        struct visit visit;
        pthread_t thread;
        char path[32];
        int r;

        (void) snprintf(path, sizeof(path), "/proc/%d/ns/mnt", pid);
        namespace_fd = open(path, O_RDONLY | O_CLOEXEC);
        if (namespace_fd < 0)
                return -errno;

        visit = (struct visit){ namespace_fd, fd, -1 };
        r = thread_start(&thread, clone_there, &visit);
        if (r < 0)
                return r;

        pthread_join(thread, NULL);
        return visit.result;
}
