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

/* All that the table has of one slot. */
struct traces {
        const struct sector *sectors[2];
        const struct tombstone *tombstones[2];
};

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

/* Returns the id up to which the slot's entries are dead, or 0. */
static slot_id read_tombstones(const struct traces *traces, uint32_t index, unsigned *ret_n_damaged)
{
        slot_id dead = 0;

        *ret_n_damaged = 0;
        for (unsigned i = 0; i < 2; i++) {
                const struct tombstone *tombstone = traces->tombstones[i];
                slot_id id = le64toh(tombstone->id);

                if (id == 0 && tombstone->checksum == 0)
                        continue;
                if (le64toh(tombstone->checksum) == checksum(&tombstone->id, sizeof(tombstone->id)) &&
                    slot_id_index(id) == index)
                        dead = MAX(dead, id);
                else
                        ++*ret_n_damaged;
        }
        return dead;
}

/* For a slot in which no sector is both valid and later than the tombstone. */
static enum table_finding judge_dead(const struct traces *traces, uint32_t index, slot_id dead, bool damaged)
{
        unsigned n_valid = 0, n_garbled = 0;

        for (unsigned i = 0; i < 2; i++)
                if (!is_zero(traces->sectors[i]))
                        ++*(is_valid(traces->sectors[i], index) ? &n_valid : &n_garbled);

        if (n_valid == 0 && n_garbled > 0)
                return TABLE_UNREADABLE;
        if (dead == 0)
                return TABLE_UNUSED;
        return damaged || n_garbled > 0 || traces->tombstones[0]->id != traces->tombstones[1]->id
                       ? TABLE_ONE_COPY
                       : TABLE_SOUND;
}

static int scan_slot(const struct table *table, uint32_t index, const struct traces *traces,
                     table_visitor visit, void *userdata)
{
        bool same = memcmp(traces->sectors[0], traces->sectors[1], SECTOR_SIZE) == 0;
        unsigned newer = newer_of(traces->sectors), n_damaged;
        slot_id dead = read_tombstones(traces, index, &n_damaged);
        struct table_row row = { .id = dead };
        _cleanup_free_ void *heap = NULL;

        for (unsigned i = 0; i < (same ? 1 : 2); i++) {
                const struct sector *sector = traces->sectors[newer ^ i];
                int r;

                if (le64toh(sector->id) <= dead || !is_valid(sector, index))
                        continue;

                r = load(table, sector, &row, &heap);
                if (r >= 0 && n_damaged == 2)
                        return visit(userdata, index, TABLE_DOUBTFUL, &row);
                if (r >= 0)
                        return visit(userdata, index, same && n_damaged == 0 ? TABLE_SOUND : TABLE_ONE_COPY,
                                     &row);
                if (r != -EBADMSG)
                        return error_errno(r, "cannot read a large record");
        }

        return visit(userdata, index,
                     row.id > dead ? TABLE_UNREADABLE : judge_dead(traces, index, dead, n_damaged > 0), &row);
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

/* Reads from `start` to below `end` of the group at `base`. Returns how far the file reaches into that. */
static size_t read_part(int fd, char *group, uint64_t base, size_t start, size_t end)
{
        size_t size = read_chunk(fd, group + start, end - start, base + start);

        memset(group + start + size, 0, end - start - size);
        return start + size;
}

int table_scan(const struct table *table, uint32_t first, uint32_t end, table_visitor visit, void *userdata)
{
        _cleanup_free_ char *group = malloc(GROUP_BYTES);

        if (!group)
                return error_oom();

        end = MIN(end, UINT32_C(1) << SLOT_INDEX_BITS);
        for (uint32_t index = MAX(first, 1); index < end;) {
                uint32_t stop = MIN(end, roundup(index + 1, GROUP_SLOTS));
                uint64_t base = index / GROUP_SLOTS * GROUP_BYTES;
                size_t start = table_offset(index - index % SECTORS_PER_BLOCK, 0) - base;
                size_t reach = read_part(table->fd, group, base, start,
                                         roundup(table_offset(stop - 1, 1) - base + 1, TABLE_BLOCK));

                (void) read_part(table->fd, group, base, GROUP_SECTOR_BYTES, GROUP_BYTES);

                for (; index < stop; index++) {
                        struct traces traces;
                        int r;

                        if (table_offset(index, 0) - base >= reach)
                                return 0;

                        for (unsigned i = 0; i < 2; i++) {
                                traces.sectors[i] = (const void *) (group + (table_offset(index, i) - base));
                                traces.tombstones[i] =
                                        (const void *) (group + (tombstone_offset(index, i) - base));
                        }

                        r = scan_slot(table, index, &traces, visit, userdata);
                        if (r < 0)
                                return r;
                }
        }
        return 0;
}
