/* SPDX-License-Identifier: Apache-2.0 */
/* Reading the table, and choosing between a record's two copies. */
#include <endian.h>
#include <string.h>
#include <sys/param.h>

#include "base/error.h"
#include "base/io.h"
#include "records/checksum.h"
#include "records/overflow.h"
#include "records/table.h"

#define CHUNK_SLOTS 512
#define CHUNK_BYTES ((size_t) CHUNK_SLOTS * 2 * SECTOR_SIZE)

static bool is_zero(const struct sector *sector)
{
        static const struct sector zero;

        return memcmp(sector, &zero, sizeof(zero)) == 0;
}

static bool is_valid(const struct sector *sector, uint32_t index)
{
        return checksum_holds(sector) && slot_id_index(le64toh(sector->id)) == index &&
               slot_id_generation(le64toh(sector->id)) != 0;
}

/* At the same sequence they differ only after a change was undone, which goes to this copy first. */
static unsigned newer_of(const struct sector *const copies[2])
{
        if (copies[0]->id != copies[1]->id)
                return le64toh(copies[1]->id) > le64toh(copies[0]->id);
        if (copies[0]->sequence != copies[1]->sequence)
                return (int32_t) (le32toh(copies[1]->sequence) - le32toh(copies[0]->sequence)) > 0;
        return le32toh(copies[0]->sequence) % 2;
}

static int load(const struct table *table, const struct sector *sector, struct table_row *row, void **heap)
{
        struct bytes blob = { sector->data, le32toh(sector->size) };
        struct record record;
        uint64_t sum;
        int r;

        *row = (struct table_row){
                le64toh(sector->id), le32toh(sector->sequence), sector->flags, { NULL, 0 }
        };

        if (sector->state == SECTOR_TOMBSTONE)
                return 0;

        if (sector->state == SECTOR_OVERFLOW || sector->state == SECTOR_VOLATILE_OVERFLOW) {
                memcpy(&sum, sector->data, sizeof(sum));
                r = overflow_read(table->root_fd, row->id, le64toh(sum), blob.size, heap);

                /* Nobody flushed the file, so its loss in a power cut is no damage. */
                if (r == -EBADMSG && sector->state == SECTOR_VOLATILE_OVERFLOW)
                        return 0;
                if (r < 0)
                        return r;
                blob.data = *heap;
        } else if (sector->state != SECTOR_INLINE || table_overflows(blob))
                return -EBADMSG;

        r = record_decode(blob.data, blob.size, blob.size, &record);
        if (r < 0) {
                free(TAKE_PTR(*heap));
                return r;
        }

        row->blob = blob;
        return 0;
}

static int scan_slot(const struct table *table, uint32_t index, const struct sector *const copies[2],
                     table_visitor visit, void *userdata)
{
        bool same = memcmp(copies[0], copies[1], SECTOR_SIZE) == 0;
        unsigned newer = newer_of(copies);
        _cleanup_free_ void *heap = NULL;
        struct table_row row = { 0 };

        if (same && is_zero(copies[0]))
                return visit(userdata, index, TABLE_UNUSED, &row);

        for (unsigned i = 0; i < (same ? 1 : 2); i++) {
                const struct sector *sector = copies[newer ^ i];
                int r = is_valid(sector, index) ? load(table, sector, &row, &heap) : -EBADMSG;

                if (r >= 0)
                        return visit(userdata, index, same ? TABLE_SOUND : TABLE_ONE_COPY, &row);
                if (r != -EBADMSG)
                        return error_errno(r, "cannot read a large record");
        }

        return visit(userdata, index, TABLE_UNREADABLE, &row);
}

/* A block that the disk cannot read counts as damaged, and costs nothing while its mirror is sound. */
static size_t read_chunk(int fd, char *buffer, size_t size, uint64_t offset)
{
        ssize_t n = pread_all(fd, buffer, size, offset);
        size_t done = 0;

        if (n >= 0)
                return n;

        for (; done < size; done += TABLE_BLOCK) {
                n = pread_all(fd, buffer + done, TABLE_BLOCK, offset + done);
                if (n < 0)
                        memset(buffer + done, 0xff, TABLE_BLOCK);
                else if (n < TABLE_BLOCK)
                        return done + n;
        }
        return done;
}

int table_scan(const struct table *table, uint32_t first, uint32_t end, table_visitor visit, void *userdata)
{
        _cleanup_free_ char *buffer = malloc(CHUNK_BYTES);

        if (!buffer)
                return error_oom();

        end = MIN(end, UINT32_C(1) << SLOT_INDEX_BITS);
        for (uint32_t base = first - first % SECTORS_PER_BLOCK; base < end; base += CHUNK_SLOTS) {
                size_t wanted = table_offset(MIN(CHUNK_SLOTS, roundup(end - base, SECTORS_PER_BLOCK)), 0);
                size_t size = read_chunk(table->fd, buffer, wanted, table_offset(base, 0));

                memset(buffer + size, 0, wanted - size);

                for (uint32_t i = 0; table_offset(i, 0) < size && base + i < end; i++) {
                        const struct sector *const copies[2] = {
                                (const struct sector *) (buffer + table_offset(i, 0)),
                                (const struct sector *) (buffer + table_offset(i, 1)),
                        };
                        int r = base + i < MAX(first, 1)
                                        ? 0
                                        : scan_slot(table, base + i, copies, visit, userdata);

                        if (r < 0)
                                return r;
                }

                if (size < wanted)
                        break;
        }
        return 0;
}
