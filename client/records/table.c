/* SPDX-License-Identifier: Apache-2.0 */
/* Writing the table. */
#include "records/table.h"

#include <endian.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/error.h"
#include "base/io.h"
#include "common/closed-stdio.h"
#include "records/checksum.h"
#include "records/overflow.h"
#include "records/superblock.h"
#include "shm/crash.h"

#define INITIAL_BYTES (16 * GROUP_BYTES)
#define SHARED_ATTEMPTS 3

/*
 * Zeros, not fallocate(): writing into an unwritten extent changes metadata, and each flush would then wait
 * for the journal. Small writes keep the page cache's folios small, which a write of one sector dirties and
 * locks.
 */
static const char zeros[2 * TABLE_BLOCK];

static int append_zeros(int fd)
{
        for (size_t done = 0; done < GROUP_BYTES; done += sizeof(zeros)) {
                int r = write_all(fd, zeros, sizeof(zeros));

                if (r < 0)
                        return r;
        }
        return 0;
}

static int fill(int root_fd, int fd, struct superblock *superblock)
{
        uint64_t size = INITIAL_BYTES;
        struct statvfs space;
        int r = 0;

        if (fstatvfs(root_fd, &space) == 0)
                size = MIN(size, (uint64_t) space.f_bavail * space.f_frsize / 32);

        for (uint64_t done = 0; r >= 0 && done < MAX(size, 1); done += GROUP_BYTES)
                r = append_zeros(fd);

        return r < 0 ? error_errno(r, "cannot write its table") : superblock_write(fd, superblock);
}

int table_create(int root_fd, struct superblock *superblock)
{
        static const char unfinished[] = STORE_TABLE ".new";
        _cleanup_close_ int fd = openat(root_fd, unfinished, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        int r;

        if (fd < 0)
                return error_errno(-errno, "cannot create its table");

        r = fill(root_fd, fd, superblock);
        if (r >= 0 && (renameat(root_fd, unfinished, root_fd, STORE_TABLE) < 0 || fsync(root_fd) < 0))
                r = error_errno(-errno, "cannot create its table");
        if (r < 0)
                (void) unlinkat(root_fd, unfinished, 0);

        CRASH_POINT("table-created");
        return r;
}

/* Growing only ever appends, so it takes no lock, and a grower that was stopped overwrites nothing later. */
static int grow(struct table *table, uint64_t wanted)
{
        GUARD_STDIO();
        _cleanup_close_ int fd = openat(table->root_fd, STORE_TABLE, O_WRONLY | O_APPEND | O_CLOEXEC);
        struct stat st;
        int r = 0;

        for (;;) {
                if (fd < 0 || fstat(fd, &st) < 0)
                        return -errno;

                atomic_store(table->size, st.st_size);
                if ((uint64_t) st.st_size >= wanted)
                        return 0;
                if (r < 0)
                        return r;

                r = append_zeros(fd);
                CRASH_POINT("table-grown");
        }
}

int table_reserve(struct table *table, slot_id id)
{
        uint64_t needed = (slot_id_index(id) / GROUP_SLOTS + 1) * GROUP_BYTES;
        uint64_t size = atomic_load(table->size);
        int r;

        if (table->read_only)
                return 0;
        if (needed > size) {
                r = grow(table, needed);
                return r < 0 ? error_errno(r, "cannot grow the table of records") : 0;
        }

        /* One writer grows it ahead of the rest, who would otherwise all do so at once. */
        if (slot_id_index(id) % GROUP_SLOTS == 0 && size < needed + GROUP_BYTES)
                (void) grow(table, needed + GROUP_BYTES);
        return 0;
}

void table_fill_holes(struct table *table)
{
        const off_t size = table->read_only ? 0 : lseek(table->fd, 0, SEEK_END);

        for (off_t at = 0; (at = lseek(table->fd, at, SEEK_HOLE)) >= 0 && at < size;) {
                off_t end = lseek(table->fd, at, SEEK_DATA);

                if (end < 0 && errno != ENXIO)
                        return;
                if (end < 0)
                        end = size;

                for (size_t n; (n = MIN((size_t) (end - at), sizeof(zeros))) > 0; at += (off_t) n)
                        if (pwrite_all(table->fd, zeros, n, at) < 0)
                                return;
        }
}

/* What one step writes to a slot: a bit for each copy of its sector, and of its tombstone. */
struct change {
        uint32_t index;
        unsigned sectors, tombstones;
        struct sector sector;
        struct tombstone tombstone;
};

#define BOTH_COPIES 3U

static int write_change(int fd, const struct change *change)
{
        int r = 0;

        for (unsigned copy = 0; r >= 0 && copy < 2; copy++)
                if (change->tombstones & 1U << copy) {
                        r = pwrite_all(fd, &change->tombstone, sizeof(change->tombstone),
                                       tombstone_offset(change->index, copy));
                        CRASH_POINT("tombstone-written");
                }

        for (unsigned copy = 0; r >= 0 && copy < 2; copy++)
                if (change->sectors & 1U << copy) {
                        r = pwrite_all(fd, &change->sector, SECTOR_SIZE, table_offset(change->index, copy));
                        CRASH_POINT("sector-written");
                }
        return r;
}

static int write_flushed(struct table *table, const struct change *change)
{
        _cleanup_close_ int fd = -EBADF;
        int r = -EAGAIN;

        for (unsigned attempt = 0; r == -EAGAIN && attempt < SHARED_ATTEMPTS; attempt++) {
                uint32_t ticket = flush_ticket(table->segment);

                r = write_change(table->fd, change);
                if (r < 0)
                        return r;
                r = flush_join(table->segment, &table->flusher, ticket);
        }
        if (r != -EAGAIN && r != -ETIMEDOUT)
                return r;

        /* A descriptor is told of every failure since it was opened, whoever else is told as well. */
        GUARD_STDIO();
        fd = openat(table->root_fd, STORE_TABLE, O_WRONLY | O_CLOEXEC);
        if (fd < 0)
                return -errno;

        r = write_change(fd, change);
        return r < 0 ? r : flush_alone(table->segment, fd);
}

static bool is_volatile(struct bytes blob)
{
        struct record record;

        return record_decode(blob.data, blob.size, blob.size, &record) >= 0 &&
               (record.flags & RECORD_VOLATILE);
}

static void encode(const struct table_row *row, struct sector *sector)
{
        *sector = (struct sector){
                .id = htole64(row->id),
                .sequence = htole32(row->sequence),
                .size = htole32(row->blob.size),
                .flags = row->flags,
                .state = SECTOR_INLINE,
        };

        if (table_overflows(row->blob)) {
                uint64_t sum = htole64(checksum(row->blob.data, row->blob.size));

                sector->state = is_volatile(row->blob) ? SECTOR_VOLATILE_OVERFLOW : SECTOR_OVERFLOW;
                memcpy(sector->data, &sum, sizeof(sum));
        } else
                memcpy(sector->data, row->blob.data, row->blob.size);

        checksum_seal(sector);
}

static struct tombstone tombstone_of(slot_id id)
{
        uint64_t stored = htole64(id);

        return slot_id_generation(id) == 0
                       ? (struct tombstone){ 0 }
                       : (struct tombstone){ stored, htole64(checksum(&stored, sizeof(stored))) };
}

static bool disk_has(int fd, const void *data, size_t size, uint64_t offset)
{
        char found[SECTOR_SIZE];

        return pread_all(fd, found, size, offset) == (ssize_t) size && memcmp(found, data, size) == 0;
}

static void spare_right_copies(int fd, struct change *change)
{
        for (unsigned copy = 0; copy < 2; copy++) {
                if (disk_has(fd, &change->sector, SECTOR_SIZE, table_offset(change->index, copy)))
                        change->sectors &= ~(1U << copy);
                if (disk_has(fd, &change->tombstone, sizeof(change->tombstone),
                             tombstone_offset(change->index, copy)))
                        change->tombstones &= ~(1U << copy);
        }
}

int table_write(struct table *table, const struct table_row *row, unsigned how)
{
        bool live = row->blob.data, in_turn = live && !(how & (TABLE_UNFLUSHED | TABLE_AT_ONCE));
        struct change change = {
                .index = slot_id_index(row->id),
                .sectors = live || (how & TABLE_MENDING) ? BOTH_COPIES : 0,
                .tombstones = !live || (how & TABLE_MENDING) ? BOTH_COPIES : 0,
                .tombstone = tombstone_of(live ? slot_id_previous(row->id) : row->id),
        };
        int r;

        if (table->read_only)
                return 0;

        if (table_overflows(row->blob)) {
                r = overflow_write(table->root_fd, row->id, row->blob, !(how & TABLE_UNFLUSHED));
                if (r < 0)
                        return r;
        }
        if (live)
                encode(row, &change.sector);
        if (how & TABLE_WHAT_DIFFERS)
                spare_right_copies(table->fd, &change);

        /* The copy that goes first alternates: it is the one that the last version may not have reached. */
        if (in_turn)
                change.sectors = 1U << row->sequence % 2;

        r = how & TABLE_UNFLUSHED ? write_change(table->fd, &change) : write_flushed(table, &change);
        if (r >= 0 && in_turn) {
                change.sectors ^= BOTH_COPIES;
                change.tombstones = 0;
                r = write_change(table->fd, &change);
        }

        return r < 0 ? error_errno(r, "cannot write its record") : 0;
}
