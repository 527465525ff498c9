/* SPDX-License-Identifier: Apache-2.0 */
#include "core/lock-holder.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "core/entry.h"
#include "shm/inspect.h"

#define NAMED_MAX 3

const char *operation_name(enum operation operation)
{
        static const char *const names[] = {
                [OPERATION_NONE] = "",           [OPERATION_CREATE] = "create",
                [OPERATION_IMPORT] = "import",   [OPERATION_UPDATE] = "update",
                [OPERATION_REMOVE] = "remove",   [OPERATION_DELETE] = "delete",
                [OPERATION_MOUNT] = "mount",     [OPERATION_UNMOUNT] = "unmount",
                [OPERATION_RECOVER] = "recover", [OPERATION_FLUSH] = "flush",
                [OPERATION_CHECK] = "check",
        };

        return operation < ELEMENTSOF(names) ? names[operation] : "unknown";
}

static int blame_timeout(const lamina_store *store)
{
        char what[LAMINA_NAME_MAX + 64] = "a lock of the name index";
        struct lock_view lock;
        struct entry entry;
        const char *name;

        if (!inspect_holder(store->segment, waiter_last_timeout(), &lock))
                return error_set(-ETIMEDOUT, "timed out waiting for another client, which has let go since");

        name = entry_peek(store, lock.id, &entry) >= 0 ? entry.record.name : "";
        if (lock.type == OBJECT_SLOT)
                (void) snprintf(what, sizeof(what), "the lock of \"%s\"", name);
        else if (lock.type == OBJECT_RESERVATION)
                (void) snprintf(what, sizeof(what), "\"%s\" for %s", name, operation_name(lock.operation));

        return error_set(-ETIMEDOUT, "timed out waiting for pid %u (%s), which has held %s for %.1f s",
                         lock.client.pid, lock.client.command, what, lock.age_msec / 1000.0);
}

int store_segment_error(const lamina_store *store, int code)
{
        switch (code) {
        case -ETIMEDOUT:
                return blame_timeout(store);
        case -EXDEV:
                return error_set(code, "a client in another PID namespace has taken over the store (open it "
                                       "again, to go through the service)");
        case -ENOSPC:
                return error_set(code, "no space left on the tmpfs that holds the segment, %s",
                                 store->segment_path);
        case -EOVERFLOW:
                return error_set(-ENOSPC, "the segment has no room for more layers, labels or clients");
        default:
                return error_errno(code, "cannot use the segment %s", store->segment_path);
        }
}

static bool read_small(int dir_fd, const char *path, char *buffer, size_t size)
{
        _cleanup_close_ int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
        ssize_t n = fd < 0 ? -1 : read(fd, buffer, size - 1);

        buffer[n < 0 ? 0 : n] = '\0';
        return n > 0;
}

struct locked_file {
        const char *name;
        const char *kind; /* of the lock, as the kernel spells it */
        struct stat st;
};

/* Open-file-description locks record no pid, but show in the fdinfo of whoever has the description. */
static bool has_lock(int proc_fd, const char *pid, const struct locked_file *file)
{
        _cleanup_(closedirp) DIR *fds = NULL;
        char path[2 * NAME_MAX + 16], text[1024];

        (void) snprintf(path, sizeof(path), "/proc/%s/fd", pid);
        fds = opendir(path);

        for (const struct dirent *entry; fds && (entry = readdir(fds));) {
                char link[PATH_MAX] = "";
                struct stat st;

                /* The name is looked at first, as a stat() of some other file might hang. */
                if (readlinkat(dirfd(fds), entry->d_name, link, sizeof(link) - 1) < 0 ||
                    strcmp(basename(link), file->name) != 0 ||
                    fstatat(dirfd(fds), entry->d_name, &st, 0) < 0 || st.st_dev != file->st.st_dev ||
                    st.st_ino != file->st.st_ino)
                        continue;

                (void) snprintf(path, sizeof(path), "%s/fdinfo/%s", pid, entry->d_name);
                if (read_small(proc_fd, path, text, sizeof(text)) && strstr(text, file->kind))
                        return true;
        }
        return false;
}

static void name_holders(int fd, struct locked_file file, char *buffer, size_t size)
{
        _cleanup_(closedirp) DIR *proc = opendir("/proc");
        unsigned n = 0;
        size_t used = 0;

        text_copy(buffer, size, "a process that cannot be seen from here");
        if (!proc || fstat(fd, &file.st) < 0)
                return;

        for (const struct dirent *entry; n <= NAMED_MAX && used < size && (entry = readdir(proc));) {
                char path[NAME_MAX + 8], command[32];

                if (entry->d_name[0] < '1' || entry->d_name[0] > '9' ||
                    !has_lock(dirfd(proc), entry->d_name, &file))
                        continue;

                (void) snprintf(path, sizeof(path), "%s/comm", entry->d_name);
                read_small(dirfd(proc), path, command, sizeof(command));
                command[strcspn(command, "\n")] = '\0';

                if (n++ == NAMED_MAX)
                        used += snprintf(buffer + used, size - used, " and others");
                else
                        used += snprintf(buffer + used, size - used, "%spid %s (%s)", used ? ", " : "",
                                         entry->d_name, command);
        }
}

void lock_holders_of_lock_file(const lamina_store *store, char *buffer, size_t size)
{
        name_holders(store->lock_fd, (struct locked_file){ .name = STORE_LOCK, .kind = "OFDLCK" }, buffer,
                     size);
}

void lock_holders_of_root(const lamina_store *store, char *buffer, size_t size)
{
        name_holders(store->root_fd, (struct locked_file){ .name = basename(store->root), .kind = "FLOCK" },
                     buffer, size);
}
