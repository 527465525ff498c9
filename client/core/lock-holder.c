/* SPDX-License-Identifier: Apache-2.0 */
#include "core/lock-holder.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "core/entry.h"
#include "kernel/descriptors.h"
#include "shm/inspect.h"

#define NAMED_MAX 3

/* In the lock file, far past the leases. */
#define PID_OFFSET ((off_t) 1 << 30)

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

static bool read_small(const char *path, char *buffer, size_t size)
{
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
        ssize_t n = fd < 0 ? -1 : read(fd, buffer, size - 1);

        buffer[n < 0 ? 0 : n] = '\0';
        return n > 0;
}

struct holders {
        const char *kind; /* of the lock, as the kernel spells it */
        char *buffer;
        size_t size, used;
        struct stat file;
        unsigned n;
        int last_pid;
};

/* Returns 1 once there is no room for more. */
static int add_holder(struct holders *holders, int pid)
{
        char *end = holders->buffer + holders->used, path[32], command[32];
        const size_t room = holders->size - holders->used;

        (void) snprintf(path, sizeof(path), "/proc/%d/comm", pid);
        read_small(path, command, sizeof(command));
        command[strcspn(command, "\n")] = '\0';

        if (holders->n++ == NAMED_MAX)
                holders->used += snprintf(end, room, " and others");
        else
                holders->used +=
                        snprintf(end, room, "%spid %d (%s)", holders->used ? ", " : "", pid, command);
        holders->last_pid = pid;
        return holders->n > NAMED_MAX || holders->used >= holders->size;
}

/* Open-file-description locks record no pid, but show in the fdinfo of whoever has the description. */
static int add_if_locking(void *userdata, int pid, int number, const char *path)
{
        struct holders *holders = userdata;
        char info[64], text[1024];
        struct stat st;

        if (pid == holders->last_pid || stat(path, &st) < 0 || st.st_dev != holders->file.st_dev ||
            st.st_ino != holders->file.st_ino)
                return 0;

        (void) snprintf(info, sizeof(info), "/proc/%d/fdinfo/%d", pid, number);
        return read_small(info, text, sizeof(text)) && strstr(text, holders->kind) ? add_holder(holders, pid)
                                                                                   : 0;
}

static void name_holders(int fd, const char *name, struct holders *holders)
{
        text_copy(holders->buffer, holders->size, "a process that cannot be seen from here");
        if (fstat(fd, &holders->file) == 0)
                (void) descriptors_each(name, add_if_locking, holders);
}

void lock_holder_show_pid(const lamina_store *store)
{
        struct flock lock = { .l_type = F_RDLCK, .l_start = PID_OFFSET + getpid(), .l_len = 1 };

        (void) fcntl(store->lock_fd, F_OFD_SETLK, &lock);
}

void lock_holders_of_lock_file(const lamina_store *store, char *buffer, size_t size)
{
        struct holders holders = { .kind = "OFDLCK", .buffer = buffer, .size = size };
        struct flock shown = { .l_type = F_WRLCK, .l_start = PID_OFFSET };

        name_holders(store->lock_fd, STORE_LOCK, &holders);
        if (holders.n == 0 && fcntl(store->lock_fd, F_OFD_GETLK, &shown) == 0 && shown.l_type != F_UNLCK)
                (void) add_holder(&holders, (int) (shown.l_start - PID_OFFSET));
}

void lock_holders_of_root(const lamina_store *store, char *buffer, size_t size)
{
        name_holders(store->root_fd, basename(store->root),
                     &(struct holders){ .kind = "FLOCK", .buffer = buffer, .size = size });
}
