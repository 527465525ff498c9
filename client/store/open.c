/* SPDX-License-Identifier: Apache-2.0 */
#include "store/open.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "common/closed-stdio.h"
#include "core/handle.h"
#include "core/reap.h"
#include "mount/mountpoint.h"
#include "records/superblock.h"
#include "shm/client.h"
#include "shm/ring.h"
#include "shm/wait.h"
#include "store/attach.h"
#include "store/find-segment.h"
#include "store/initialise.h"
#include "store/owners.h"
#include "store/restored.h"

#define DEFAULT_TIMEOUT_USEC (30 * USEC_PER_SEC)

/* A path may lead to a deleted directory for good, through a bind mount. */
#define OPEN_ATTEMPTS 16

static const char *environment(const char *name)
{
        const char *value = secure_getenv(name);

        return value && *value ? value : NULL;
}

const char *store_named_root(const char *given)
{
        return given ?: environment("LAMINA_ROOT");
}

static int choose_root(const char *given, char **ret)
{
        const char *data = environment("XDG_DATA_HOME"), *home = environment("HOME");
        int n;

        if (given && !*given)
                return error_set(-EINVAL, "the store's path is empty");

        if (given || !host_is_rootless())
                n = asprintf(ret, "%s", given ?: "/var/lib/lamina");
        else if (data && data[0] == '/')
                n = asprintf(ret, "%s/lamina", data);
        else if (home)
                n = asprintf(ret, "%s/.local/share/lamina", home);
        else
                return error_set(-ENOENT, "no place for a store: set $LAMINA_ROOT, $XDG_DATA_HOME or $HOME");

        if (n < 0)
                *ret = NULL;
        return n < 0 ? error_oom() : 0;
}

int store_configure(lamina_store *store, const char *root, const struct lamina_store_options *options)
{
        const char *keyspace = options->keyspace ?: "";

        if ((options->flags & LAMINA_STORE_DIRECT) && (options->flags & LAMINA_STORE_BUS))
                return error_set(-EINVAL, "LAMINA_STORE_DIRECT and LAMINA_STORE_BUS exclude each other");
        if (strlen(keyspace) > LAMINA_KEYSPACE_MAX || !text_is_plain(keyspace))
                return error_set(-EINVAL, "keyspace \"%.128s\" is not at most %d bytes of printable UTF-8",
                                 keyspace, LAMINA_KEYSPACE_MAX);

        text_copy(store->keyspace, sizeof(store->keyspace), keyspace);
        store->timeout_usec = options->timeout_usec ?: DEFAULT_TIMEOUT_USEC;

        /* So that "for ever" can be added to a time. */
        if (store->timeout_usec > UINT64_MAX / 2)
                store->timeout_usec = UINT64_MAX / 2;
        return choose_root(root, &store->root);
}

static int attach(lamina_store *store, bool may_create)
{
        int r;

        r = store->read_only ? store_attach_privately(store) : store_attach(store, may_create);
        if (r < 0)
                return r;

        r = owners_check_maps(store);
        if (r < 0)
                client_detach(store->segment, true);
        return r;
}

static int try_open(lamina_store *store, uint64_t flags)
{
        uid_t owner;
        int r;

        r = store_open_root(store, flags, &owner);
        if (r >= 0)
                r = owners_check_user(store, owner) ?: attach(store, !(flags & LAMINA_STORE_EXISTING));
        if (r >= 0) {
                reap_on_opening(store);
                return 0;
        }

        segment_freep(&store->segment);
        free(TAKE_PTR(store->segment_path));
        store_close_lock(store);
        closep(&store->table.fd);
        closep(&store->layers_fd);
        closep(&store->root_fd);
        return error_prefix(r, "cannot open the store %s", store->root);
}

int store_open_directly(lamina_store *store, uint64_t flags)
{
        for (unsigned attempt = 1;; attempt++) {
                int r = try_open(store, flags);

                if (r != -EIDRM || attempt == OPEN_ATTEMPTS)
                        return r;
        }
}

int store_open_for_rescue(lamina_store *store)
{
        store->read_only = store->table.read_only = true;
        return try_open(store, LAMINA_STORE_EXISTING);
}

static int open_to_read(const lamina_store *store, const char *name)
{
        return openat(store->root_fd, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
}

int store_find_lost_segment(lamina_store *store)
{
        _cleanup_close_ int lock_fd = -EBADF;
        struct superblock superblock;
        struct file_location place;
        int fd;

        store->root_fd = open(store->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
        store->table.fd = open_to_read(store, STORE_TABLE);
        if (superblock_read(store->table.fd, &superblock) < 0 || access(superblock.segment_path, F_OK) == 0)
                return error_set(-ENOENT, "no segment of %s is lost", store->root);

        lock_fd = open_to_read(store, STORE_LOCK);
        if (!store_has_clients(lock_fd) || host_locate(store->root_fd, &place) < 0 ||
            segment_find_in_clients(&superblock, &place, &store->segment) < 0)
                return error_set(-ENOENT, "no client within reach has the segment of %s", store->root);

        fd = fcntl(segment_fd(store->segment), F_DUPFD_CLOEXEC, 3);
        return fd < 0 ? error_errno(-errno, "cannot keep the segment of %s", store->root) : fd;
}

void store_close_directly(lamina_store *store)
{
        while (!LIST_EMPTY(&store->mountpoints))
                mountpoint_free(LIST_FIRST(&store->mountpoints));
        while (!LIST_EMPTY(&store->handles))
                handle_release(LIST_FIRST(&store->handles));

        if (!store->forked) {
                (void) delete_thread_drain(store);
                restored_note_table(store);
                client_detach(store->segment, true);
        }
}

int lamina_store_open_segment(lamina_store *store)
{
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = store_require_direct(store, "pass on the segment");
        if (r < 0)
                return r;

        /* Its receiver cannot subscribe to events by itself. */
        r = ring_subscribe(store->segment, true);
        return r < 0 ? error_errno(r, "cannot open the segment %s", store->segment_path) : r;
}
