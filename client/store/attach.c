/* SPDX-License-Identifier: Apache-2.0 */
#include "store/attach.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "common/closed-stdio.h"
#include "core/features.h"
#include "core/lock-holder.h"
#include "records/superblock.h"
#include "shm/client.h"
#include "shm/crash.h"
#include "shm/domain.h"
#include "shm/wait.h"
#include "store/find-segment.h"
#include "store/initialise.h"
#include "store/rebuild.h"
#include "store/restored.h"

struct attempt {
        lamina_store *store;
        bool may_create;
        struct file_location place;
        uint64_t pid_namespace;
        struct superblock superblock;
        bool stale_while_idle; /* the segment is to be rebuilt, unless another client has joined it by now */
};

int store_lock(lamina_store *store, short type)
{
        struct flock lock = { .l_type = type, .l_len = FEATURES_LOCK_LENGTH };

        if (fcntl(store->lock_fd, F_OFD_SETLK, &lock) == 0)
                return 0;
        return errno == EAGAIN || errno == EACCES ? -EAGAIN : error_errno(-errno, "cannot lock it");
}

bool store_has_clients(int lock_fd)
{
        struct flock leases = { .l_type = F_WRLCK, .l_start = LEASE_OFFSET };

        return fcntl(lock_fd, F_OFD_GETLK, &leases) == 0 && leases.l_type != F_UNLCK;
}

static int refuse_namespace(void)
{
        return error_set(-EXDEV, "it belongs to clients in another PID namespace, with which locks cannot be "
                                 "shared (run laminad there, or join that namespace)");
}

int store_join(lamina_store *store, uint64_t pid_namespace)
{
        int r;

        segment_set_timeout(store->segment, store->timeout_usec);
        store->table.root_fd = store->root_fd;
        store->table.segment = store->segment;
        store->table.size = store_variable(store, VARIABLE_TABLE_SIZE);
        flusher_init(&store->table.flusher, store->segment, store->table.fd);

        r = client_attach(store->segment, store->lock_fd);
        if (r < 0)
                return store_segment_error(store, r);

        if (store->rootless)
                lock_holder_show_pid(store);

        r = domain_join(store->segment, pid_namespace);
        if (r >= 0)
                return 0;

        client_detach(store->segment, true);
        return r == -EXDEV
                       ? refuse_namespace()
                       : error_set(r, "a client in another PID namespace is stopped while it holds a lock");
}

/* A segment outlives the unmounting of the store's filesystem, but what was not flushed may not have. */
static bool was_remounted(const struct attempt *attempt, const struct identity *identity)
{
        uint64_t before = attempt->superblock.filesystem_instance, now;

        if (before == 0 || (identity->mount != 0 && identity->mount == attempt->place.mount))
                return false;

        now = host_filesystem_instance(attempt->place.device);
        return now != 0 && now != before;
}

static int open_files(struct attempt *attempt)
{
        lamina_store *store = attempt->store;
        int r;

        if (store->table.fd < 0)
                store->table.fd = stdio_move_above(
                        openat(store->root_fd, STORE_TABLE,
                               (store->read_only ? O_RDONLY : O_RDWR) | O_CLOEXEC | O_NOFOLLOW));
        if (store->table.fd < 0)
                return error_errno(-errno, "cannot open its table of records");

        r = superblock_read(store->table.fd, &attempt->superblock);
        if (r < 0)
                return r;

        hex_format(attempt->superblock.store_id, sizeof(attempt->superblock.store_id), store->id);
        store->rootless = attempt->superblock.flags & SUPERBLOCK_ROOTLESS;

        if (store->layers_fd < 0)
                store->layers_fd = directory_open(store->root_fd, STORE_LAYERS);
        return store->layers_fd < 0 ? error_errno(store->layers_fd, "cannot open its directory of layers")
                                    : 0;
}

/* Gives -ESTALE, and says why, unless there is a segment of this very store. */
static int find_segment(const struct attempt *attempt, struct segment **ret)
{
        const struct superblock *superblock = &attempt->superblock;
        int r;

        /* logind deletes a user's runtime files at logout, whatever is still running. */
        r = segment_find_by_name(superblock, &attempt->place, ret);
        if (r == -ESTALE && store_has_clients(attempt->store->lock_fd))
                r = segment_find_in_clients(superblock, &attempt->place, ret);

        if (r == -EPROTO || (r >= 0 && !segment_abi_matches(*ret)))
                return error_set(-ESTALE, "its segment is of another libc, word size or release");
        if (r < 0 && r != -ESTALE)
                return error_errno(r, "cannot map its segment %s", superblock->segment_path);
        if (r < 0 || !identity_is_of_place(identity_of(*ret), &attempt->place) ||
            was_remounted(attempt, identity_of(*ret)))
                return error_set(-ESTALE, "its segment %s is deleted or out of reach",
                                 superblock->segment_path);
        return 0;
}

/* Gives -ESTALE, and says why, if the table is not the one that the segment was kept in step with. */
static int check_table(struct attempt *attempt, struct segment *segment)
{
        const uint64_t known = identity_of(segment)->table;
        const lamina_store *store = attempt->store;
        struct file_location table;
        int r;

        r = host_locate(store->table.fd, &table);
        if (r < 0)
                return r;
        if (known != 0 && known != identity_of_table(&table))
                return error_set(-ESTALE, "its files were replaced, as by a restore");

        attempt->stale_while_idle = restored_is_possible(segment, &table) &&
                                    !store_has_clients(store->lock_fd) &&
                                    restored_is_certain(store, segment, &table);
        return attempt->stale_while_idle ? error_set(-ESTALE, "its files were changed from outside") : 0;
}

/* Gives -ESTALE, and says why, where the store or its segment must be built first. */
static int join_existing(struct attempt *attempt)
{
        _cleanup_(segment_freep) struct segment *segment = NULL;
        lamina_store *store = attempt->store;
        int r;

        attempt->stale_while_idle = false;
        r = open_files(attempt);
        if (r < 0)
                return r == -ENOENT || r == -EBADMSG ? -ESTALE : r;

        r = find_segment(attempt, &segment) ?: check_table(attempt, segment);
        if (r < 0)
                return r;

        store->segment_path = strdup(attempt->superblock.segment_path);
        if (!store->segment_path)
                return error_oom();

        store->segment = TAKE_PTR(segment);
        return store_join(store, attempt->pid_namespace);
}

static bool must_yield_to_host(const struct attempt *attempt)
{
        return attempt->pid_namespace != PID_NAMESPACE_HOST && (attempt->superblock.flags & SUPERBLOCK_HOST);
}

static int build_alone(struct attempt *attempt)
{
        lamina_store *store = attempt->store;
        int r;

        CRASH_POINT("store-locked-exclusively");

        /* Another may have been here since we looked. */
        r = join_existing(attempt);
        if (r != -ESTALE)
                return r;

        r = open_files(attempt);
        if (r == -ENOENT || r == -EBADMSG) {
                r = store_initialise(store, attempt->may_create);
                if (r >= 0)
                        r = open_files(attempt);
        }
        if (r < 0)
                return r;

        if (must_yield_to_host(attempt))
                return refuse_namespace();
        return store_rebuild(store, &attempt->superblock, &attempt->place, attempt->pid_namespace);
}

static int refuse_busy(const lamina_store *store)
{
        struct saved_error cause;
        char holders[256];

        error_save(&cause);
        lock_holders_of_lock_file(store, holders, sizeof(holders));
        return error_set(-EBUSY,
                         "%s, and the store is in use by %s (it opens again once all its clients have ended)",
                         cause.message, holders);
}

static int refuse_destroyed(void)
{
        return error_set(-EIDRM, "it was destroyed while it was being opened");
}

/* A lock on a file that has lost its name keeps nobody out, and a lease on it shows nobody that we live. */
static int lock_shared(lamina_store *store)
{
        struct stat st;
        int r;

        r = store_lock(store, F_RDLCK);
        if (r < 0)
                return r;
        if (fstat(store->lock_fd, &st) < 0)
                return error_errno(-errno, "cannot examine its lock file");
        return st.st_nlink == 0 ? refuse_destroyed() : 0;
}

/* -EAGAIN: others are opening or building it. */
static int try_attach(struct attempt *attempt)
{
        lamina_store *store = attempt->store;
        bool in_use;
        int r;

        r = lock_shared(store);
        if (r >= 0)
                r = join_existing(attempt);
        if (r != -ESTALE)
                return r;

        /* While we hold the shared lock nobody is building, so any lease is of a client of the lost segment.
         */
        in_use = store_has_clients(store->lock_fd);
        r = in_use ? -EAGAIN : store_lock(store, F_WRLCK);
        if (r < 0) {
                (void) store_lock(store, F_UNLCK);
                if (must_yield_to_host(attempt))
                        return refuse_namespace();
                return in_use && !attempt->stale_while_idle ? refuse_busy(store) : r;
        }

        r = build_alone(attempt);
        return r < 0 ? r : store_lock(store, F_RDLCK);
}

int store_attach(lamina_store *store, bool may_create)
{
        struct attempt attempt = { .store = store, .may_create = may_create };
        uint64_t began = clock_usec(CLOCK_MONOTONIC), now;
        char holders[256];
        int r;

        r = host_locate(store->root_fd, &attempt.place);
        if (r >= 0)
                r = host_namespace("pid", &attempt.pid_namespace);
        if (r < 0)
                return r;

        r = store_open_lock(store);
        if (r == -EROFS)
                return error_set(
                        r, "its filesystem is read-only, so it can only be listed, exported and checked");
        if (r < 0)
                return r == -ENOENT ? refuse_destroyed() : error_errno(r, "cannot open its lock file");

        /* These locks have no wait with a deadline. Uneven pauses keep two openers from blocking each other.
         */
        while ((r = try_attach(&attempt)) == -EAGAIN) {
                now = clock_usec(CLOCK_MONOTONIC);
                if (now - began >= store->timeout_usec) {
                        lock_holders_of_lock_file(store, holders, sizeof(holders));
                        return error_set(-ETIMEDOUT, "timed out waiting for %s to build its segment",
                                         holders);
                }
                usleep(500 + now % (now - began < WAIT_SLICE_USEC ? 1009 : 20011));
        }
        return r;
}

int store_attach_privately(lamina_store *store)
{
        struct attempt attempt = { .store = store };

        return host_locate(store->root_fd, &attempt.place) ?: open_files(&attempt)
                       ?: store_rebuild_privately(store, &attempt.superblock, &attempt.place);
}
