/* SPDX-License-Identifier: Apache-2.0 */
#include "store/attach.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "core/lock-holder.h"
#include "records/superblock.h"
#include "shm/client.h"
#include "shm/crash.h"
#include "shm/domain.h"
#include "shm/wait.h"
#include "store/initialise.h"
#include "store/rebuild.h"

struct attempt {
        lamina_store *store;
        bool may_create;
        struct file_location place;
        uint64_t pid_namespace;
        struct superblock superblock;
};

int store_lock(lamina_store *store, short type)
{
        struct flock lock = { .l_type = type, .l_len = 1 };

        if (fcntl(store->lock_fd, F_OFD_SETLK, &lock) == 0)
                return 0;
        return errno == EAGAIN || errno == EACCES ? -EAGAIN : error_errno(-errno, "cannot lock it");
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

        r = domain_join(store->segment, pid_namespace);
        if (r >= 0)
                return 0;

        client_detach(store->segment, true);
        return r == -EXDEV
                       ? refuse_namespace()
                       : error_set(r, "a client in another PID namespace is stopped while it holds a lock");
}

static bool is_of_place(const struct segment *segment, const struct file_location *place)
{
        const struct identity *identity = (const struct identity *) segment_identity(segment);

        return identity->device == place->device && identity->inode == place->inode;
}

/* The directory may be open to all, so a file there counts only if it is the store's owner's. */
static int map_named(const struct superblock *superblock, const struct file_location *place,
                     struct segment **ret)
{
        _cleanup_close_ int fd = open(superblock->segment_path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
        struct stat st;

        if (fd < 0)
                return errno == EMFILE || errno == ENFILE || errno == ENOMEM ? -errno : -ESTALE;
        if (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) ||
            (st.st_uid != place->uid && st.st_uid != 0 && st.st_uid != geteuid()))
                return -ESTALE;

        return segment_map(TAKE_FD(fd), true, ret);
}

void store_unlink_segment(const struct superblock *superblock, const struct file_location *place)
{
        _cleanup_(segment_freep) struct segment *segment = NULL;

        if (map_named(superblock, place, &segment) < 0 || is_of_place(segment, place))
                (void) unlink(superblock->segment_path);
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
                store->table.fd = openat(store->root_fd, STORE_TABLE, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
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

/* Gives -ESTALE, and says why, where the store or its segment must be built first. */
static int join_existing(struct attempt *attempt)
{
        _cleanup_(segment_freep) struct segment *segment = NULL;
        const struct superblock *superblock = &attempt->superblock;
        lamina_store *store = attempt->store;
        const struct identity *identity;
        int r;

        r = open_files(attempt);
        if (r < 0)
                return r == -ENOENT || r == -EBADMSG ? -ESTALE : r;

        r = map_named(superblock, &attempt->place, &segment);
        if (r == -EPROTO || (r >= 0 && !segment_abi_matches(segment)))
                return error_set(-ESTALE, "its segment is of another libc, word size or release");
        if (r < 0 && r != -ESTALE)
                return error_errno(r, "cannot map its segment %s", superblock->segment_path);

        identity = r < 0 ? NULL : (const struct identity *) segment_identity(segment);
        if (!identity || memcmp(identity->nonce, superblock->segment_nonce, sizeof(identity->nonce)) != 0 ||
            !is_of_place(segment, &attempt->place) || was_remounted(attempt, identity))
                return error_set(-ESTALE, "its segment %s is deleted or out of reach",
                                 superblock->segment_path);

        store->segment_path = strdup(superblock->segment_path);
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

static bool has_clients(const lamina_store *store)
{
        struct flock leases = { .l_type = F_WRLCK, .l_start = LEASE_OFFSET };

        return fcntl(store->lock_fd, F_OFD_GETLK, &leases) == 0 && leases.l_type != F_UNLCK;
}

static int refuse_busy(const lamina_store *store)
{
        struct saved_error cause;
        char holders[256];

        error_save(&cause);
        lock_holders_of_lock_file(store, holders, sizeof(holders));
        return error_set(-EBUSY, "%s, and the store is in use by %s", cause.message, holders);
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
        in_use = has_clients(store);
        r = in_use ? -EAGAIN : store_lock(store, F_WRLCK);
        if (r < 0) {
                (void) store_lock(store, F_UNLCK);
                if (must_yield_to_host(attempt))
                        return refuse_namespace();
                return in_use ? refuse_busy(store) : r;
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
