/* SPDX-License-Identifier: Apache-2.0 */
#include "store/rebuild.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#include "core/entry.h"
#include "records/superblock.h"
#include "shm/crash.h"
#include "shm/domain.h"
#include "store/attach.h"
#include "store/rebuild-entries.h"

/* The superblock names the file before it exists, so that whoever follows a dead builder can remove it. */
static int choose_segment(lamina_store *store, struct superblock *superblock,
                          const struct file_location *place)
{
        char directory[sizeof(superblock->segment_path) - 64], nonce[17];
        int r;

        r = host_runtime_directory(directory, sizeof(directory));
        if (r < 0)
                return r;

        store_unlink_segment(superblock, place);

        if (getentropy(superblock->segment_nonce, sizeof(superblock->segment_nonce)) < 0)
                return error_errno(-errno, "cannot choose a name for its segment");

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
                          const struct file_location *place)
{
        struct identity identity = { .device = place->device, .inode = place->inode, .mount = place->mount };
        int fd, r;

        memcpy(identity.nonce, superblock->segment_nonce, sizeof(identity.nonce));

        fd = open(store->segment_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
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

static int fill_segment(lamina_store *store, struct superblock *superblock, const struct file_location *place)
{
        uint64_t instance = host_filesystem_instance(place->device), highest = 0;
        uint8_t boot_id[16];
        bool rebooted;
        int r;

        r = host_boot_id(boot_id);
        if (r < 0)
                return r;

        rebooted = memcmp(boot_id, superblock->boot_id, sizeof(boot_id)) != 0 ||
                   (instance != 0 && superblock->filesystem_instance != 0 &&
                    instance != superblock->filesystem_instance);

        r = rebuild_entries(store, rebooted, &highest);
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

        memcpy(superblock->boot_id, boot_id, sizeof(boot_id));
        if (rebooted || instance != 0)
                superblock->filesystem_instance = instance;
        return superblock_write(store->table.fd, superblock);
}

int store_rebuild(lamina_store *store, struct superblock *superblock, const struct file_location *place,
                  uint64_t pid_namespace)
{
        int r;

        if (pid_namespace == PID_NAMESPACE_HOST)
                superblock->flags |= SUPERBLOCK_HOST;

        r = choose_segment(store, superblock, place);
        if (r < 0)
                return r;

        r = create_segment(store, superblock, place);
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
