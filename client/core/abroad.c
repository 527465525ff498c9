/* SPDX-License-Identifier: Apache-2.0 */
#include "core/abroad.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>

#include "kernel/mount-namespace.h"
#include "records/format.h"
#include "shm/client.h"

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

static void clone_there(void *userdata)
{
        int *fd = userdata;

        *fd = open_tree(*fd, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
        if (*fd < 0)
                *fd = -errno;
}

/* The kernel copies only mounts of the caller's namespace. */
int abroad_clone(pid_t pid, int fd)
{
        KEEP_ERROR();

        return mount_namespace_enter(pid, clone_there, &fd) ?: fd;
}
