/* SPDX-License-Identifier: Apache-2.0 */
#include "mount/join.h"

#include <fcntl.h>
#include <stdio.h>

#include "core/abroad.h"
#include "core/mount-entry.h"

static int clone_if_root(pid_t pid, int fd, const struct record *mount)
{
        return fd >= 0 && mount_entry_is_root(fd, "", &mount->mount) ? abroad_clone(pid, fd) : -ENOENT;
}

static int clone_attached(const lamina_store *store, pid_t pid, const struct record *mount)
{
        _cleanup_close_ int fd = abroad_open(store, pid, mount->path);

        return clone_if_root(pid, fd, mount);
}

/* A detached mount is among its owner's descriptors, where it shows as "/". */
static int clone_detached(pid_t pid, const struct record *mount)
{
        _cleanup_(closedirp) DIR *descriptors = NULL;
        char path[32];
        int r = -ENOENT;

        (void) snprintf(path, sizeof(path), "/proc/%d/fd", pid);
        descriptors = opendir(path);
        for (const struct dirent *entry; r < 0 && descriptors && (entry = readdir(descriptors));) {
                _cleanup_close_ int fd = -EBADF;

                if (readlinkat(dirfd(descriptors), entry->d_name, path, 2) == 1)
                        fd = openat(dirfd(descriptors), entry->d_name, O_PATH | O_DIRECTORY | O_CLOEXEC);
                r = clone_if_root(pid, fd, mount);
        }
        return r;
}

int join_mount(const lamina_store *store, const struct entry *mount)
{
        const pid_t pid = abroad_next_holder(store, mount->view.id, &(struct hold_cursor){ 0 });
        int fd = -ENOENT;

        if (pid != 0)
                fd = mount->record.path[0] ? clone_attached(store, pid, &mount->record)
                                           : clone_detached(pid, &mount->record);
        return fd < 0 ? -ENOENT : fd;
}
