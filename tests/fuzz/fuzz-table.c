/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The superblock and the table. The input is sectors: both copies of slot 0, then of slot 1, and so on. A
 * fuzzer cannot guess checksums, so each is sealed unless it ends in a zero. Its last 16 bytes before the
 * checksum are also its tombstone, which is sealed if it ends in a one.
 */
#include <endian.h>
#include <string.h>
#include <sys/mman.h>

#include "base/io.h"
#include "common/cleanup.h"
#include "records/checksum.h"
#include "records/superblock.h"
#include "records/table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int visit(void *userdata, uint32_t index, enum table_finding finding, const struct table_row *row)
{
        uint32_t *last = userdata;
        struct record record;

        if (index != ++*last)
                abort();
        if ((finding == TABLE_SOUND || row->blob.data) && slot_id_index(row->id) != index)
                abort();
        if (row->blob.data && record_decode(row->blob.data, row->blob.size, row->blob.size, &record) < 0)
                abort();
        return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_close_ int fd = memfd_create("records", MFD_CLOEXEC);
        const struct table table = { .root_fd = -EBADF, .fd = fd };
        struct superblock superblock;

        for (size_t i = 0; i < size / SECTOR_SIZE; i++) {
                struct tombstone tombstone;
                struct sector sector;

                memcpy(&sector, data + i * SECTOR_SIZE, SECTOR_SIZE);
                memcpy(&tombstone, sector.data + sizeof(sector.data) - sizeof(tombstone), sizeof(tombstone));
                if (tombstone.checksum == 1)
                        tombstone.checksum = htole64(checksum(&tombstone.id, sizeof(tombstone.id)));
                if (pwrite_all(fd, &tombstone, sizeof(tombstone), tombstone_offset(i / 2, i % 2)) < 0)
                        abort();

                if (sector.checksum != 0)
                        checksum_seal(&sector);
                if (pwrite_all(fd, &sector, SECTOR_SIZE, table_offset(i / 2, i % 2)) < 0)
                        abort();
        }

        if (superblock_read(fd, &superblock) >= 0 &&
            strlen(superblock.segment_path) >= sizeof(superblock.segment_path))
                abort();

        /* No damage is a reason to give up. */
        if (table_scan(&table, 0, UINT32_MAX, visit, &(uint32_t){ 0 }) < 0)
                abort();
        return 0;
}
