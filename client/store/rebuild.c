/* SPDX-License-Identifier: Apache-2.0 */
#include "store/rebuild.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/random.h>

#include "common/closed-stdio.h"
#include "core/entry.h"
#include "records/superblock.h"
#include "shm/crash.h"
#include "shm/domain.h"
#include "store/attach.h"
#include "store/find-segment.h"
#include "store/rebuild-entries.h"

static void set_home(struct superblock *superblock, const struct file_location *place)
{
        superblock->home_device = place->device;
        superblock->home_inode = place->inode;
        superblock->home_birth_nsec = place->birth_nsec;
}

static bool is_other_directory(const struct superblock *superblock, const struct file_location *place)
{
        return superblock->home_inode != place->inode ||
               (superblock->home_birth_nsec != 0 && superblock->home_birth_nsec != place->birth_nsec);
}

/* A snapshot of the filesystem differs only in its device. So may the store itself, but only after a reboot.
 */
static bool is_copy(const struct superblock *superblock, const struct file_location *place)
{
        return is_other_directory(superblock, place) || superblock->home_device != place->device;
}

/* Finds out where the store was. Returns whether its last segment is another's: the original's of a copy. */
static bool find_home(struct superblock *superblock, const struct file_location *place)
{
        _cleanup_(segment_freep) struct segment *segment = NULL;
        const struct identity *old =
                segment_find_by_name(superblock, place, &segment) < 0 ? NULL : identity_of(segment);

        if (superblock->home_inode == 0 ||
            memcmp(superblock->home_nonce, superblock->segment_nonce, sizeof(superblock->home_nonce)) != 0)
                set_home(superblock,
                         old ? &(struct file_location){ .device = old->device, .inode = old->inode } : place);

        return old && !identity_is_of_place(old, place);
}

static int become_another_store(lamina_store *store, struct superblock *superblock,
                                const struct file_location *table)
{
        if (table->n_links > 1)
                return error_set(-EMLINK, "it is a copy whose files are hard links, so a change would reach "
                                          "the original too (copy it with cp -a)");
        if (getentropy(superblock->store_id, sizeof(superblock->store_id)) < 0)
                return error_errno(-errno, "cannot choose an id");

        hex_format(superblock->store_id, sizeof(superblock->store_id), store->id);
        return 0;
}

/* The superblock names the file before it exists, so that whoever follows a dead builder can remove it. */
static int choose_segment(lamina_store *store, struct superblock *superblock,
                          const struct file_location *place, const struct file_location *table)
{
        char directory[sizeof(superblock->segment_path) - 64], nonce[17];
        int r;

        r = host_runtime_directory(directory, sizeof(directory));
        if (r < 0)
                return r;

        if (!find_home(superblock, place))
                (void) unlink(superblock->segment_path);
        r = is_other_directory(superblock, place) ? become_another_store(store, superblock, table) : 0;
        if (r < 0)
                return r;

        if (getentropy(superblock->segment_nonce, sizeof(superblock->segment_nonce)) < 0)
                return error_errno(-errno, "cannot choose a name for its segment");

        /* A copy keeps its original's home until its mounts are dropped, in case we die before that. */
        memcpy(superblock->home_nonce, superblock->segment_nonce, sizeof(superblock->home_nonce));

        hex_format(superblock->segment_nonce, 8, nonce);
        memset(superblock->segment_path, 0, sizeof(superblock->segment_path));
        (void) snprintf(superblock->segment_path, sizeof(superblock->segment_path), "%s/lamina-%.12s-%s",
                        directory, store->id, nonce);

        store->segment_path = strdup(superblock->segment_path);
        if (!store->segment_path)
                return error_oom();

        /* This flush also covers all that dead clients wrote, so what is read next is durable. */
        return superblock_write(store->table.fd, superblock);
}

static int create_segment(lamina_store *store, const struct superblock *superblock,
                          const struct file_location *place, const struct file_location *table)
{
        struct identity identity = { .device = place->device,
                                     .inode = place->inode,
                                     .mount = place->mount,
                                     .table = identity_of_table(table) };
        int fd, r;

        memcpy(identity.nonce, superblock->segment_nonce, sizeof(identity.nonce));

        fd = stdio_move_above(open(store->segment_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
        if (fd < 0)
                return error_errno(-errno, "cannot create its segment %s", store->segment_path);
        CRASH_POINT("segment-file-created");

        /* So that root, by looking at a user's store, does not take it from them. */
        if (place->uid != geteuid() && fchown(fd, place->uid, place->gid) < 0 && errno != EPERM &&
            errno != EINVAL) {
                close(fd);
                return error_errno(-errno, "cannot give its segment to its owner");
        }

        r = segment_create(fd, (const struct segment_identity *) &identity, &store->segment);
        return r < 0 ? store_segment_error(store, r) : 0;
}

/* Whether what was written without a flush may be lost. */
static bool has_rebooted(const struct superblock *superblock, const uint8_t boot_id[static 16],
                         uint64_t instance)
{
        return memcmp(boot_id, superblock->boot_id, sizeof(superblock->boot_id)) != 0 ||
               (instance != 0 && superblock->filesystem_instance != 0 &&
                instance != superblock->filesystem_instance);
}

static int fill_segment(lamina_store *store, struct superblock *superblock, const struct file_location *place)
{
        uint64_t instance = host_filesystem_instance(place->device), highest = 0;
        uint8_t boot_id[16];
        bool rebooted;
        int r;

        r = host_boot_id(boot_id);
        if (r < 0)
                return r;

        rebooted = has_rebooted(superblock, boot_id, instance);
        r = rebuild_entries(store, rebooted, is_copy(superblock, place), &highest);
        if (r < 0)
                return r;

        /* What the reboot made void must be void on the disk before the superblock forgets the reboot. */
        if (fdatasync(store->table.fd) < 0)
                return error_errno(-errno, "cannot flush its table of records");
        CRASH_POINT("records-restored");
        rebuild_drop_stale_overflow(store);

        /* A store that never had a segment has given out no ids. */
        highest = MAX(highest, superblock->generation_floor);
        if (highest != 0 || memcmp(superblock->boot_id, (uint8_t[16]){ 0 }, sizeof(boot_id)) != 0)
                superblock->generation_floor = highest + GENERATION_STRIDE;

        set_home(superblock, place);
        memcpy(superblock->boot_id, boot_id, sizeof(boot_id));
        if (rebooted || instance != 0)
                superblock->filesystem_instance = instance;
        return superblock_write(store->table.fd, superblock);
}

int store_rebuild(lamina_store *store, struct superblock *superblock, const struct file_location *place,
                  uint64_t pid_namespace)
{
        struct file_location table;
        int r;

        if (pid_namespace == PID_NAMESPACE_HOST)
                superblock->flags |= SUPERBLOCK_HOST;

        r = host_locate(store->table.fd, &table) ?: choose_segment(store, superblock, place, &table);
        if (r < 0)
                return r;

        r = create_segment(store, superblock, place, &table);
        if (r >= 0)
                r = store_join(store, pid_namespace);
        if (r >= 0)
                r = fill_segment(store, superblock, place);
        if (r < 0) {
                (void) unlink(store->segment_path);
                return r;
        }

        atomic_store(store_variable(store, VARIABLE_DURABLE_GENERATION), superblock->generation_floor);
        atomic_store(store_variable(store, VARIABLE_SWEEP_WANTED), 1);
        atomic_store(store_variable(store, VARIABLE_ORPHANS), superblock->generation_floor != 0);

        segment_publish(store->segment, superblock->generation_floor);
        CRASH_POINT("segment-published");
        return 0;
}

int store_rebuild_privately(lamina_store *store, const struct superblock *superblock,
                            const struct file_location *place)
{
        _cleanup_close_ int fd = stdio_move_above(memfd_create("lamina-rescue", MFD_CLOEXEC));
        struct superblock homed = *superblock;
        uint8_t boot_id[16];
        uint64_t highest;
        int r;

        /* The lease that every client has goes on a file that nobody else knows. */
        store->lock_fd = fd < 0 ? -EBADF : stdio_move_above(memfd_create("lamina-lock", MFD_CLOEXEC));
        if (store->lock_fd < 0)
                return error_errno(-errno, "cannot make a segment in memory");

        store->segment_path = strdup("");
        if (!store->segment_path)
                return error_oom();

        r = segment_create(TAKE_FD(fd), &(struct segment_identity){ 0 }, &store->segment);
        if (r < 0)
                return store_segment_error(store, r);

        (void) find_home(&homed, place);
        r = host_boot_id(boot_id) ?: store_join(store, PID_NAMESPACE_HOST);
        if (r >= 0)
                r = rebuild_entries(
                        store, has_rebooted(superblock, boot_id, host_filesystem_instance(place->device)),
                        is_copy(&homed, place), &highest);
        if (r >= 0)
                segment_publish(store->segment, highest);
        return r;
}
