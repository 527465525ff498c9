/* SPDX-License-Identifier: Apache-2.0 */
/* The table against the segment, slot by slot, and each slot's own cells and names. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/io.h"
#include "check/check.h"
#include "records/checksum.h"
#include "shm/audit.h"

/* What the disk and the pool of cells have of one slot. */
struct evidence {
        enum table_finding finding;
        const struct table_row *row;
        uint32_t n_cells;
};

struct pass {
        struct check *check;
        uint32_t next; /* the first slot that the scan has not reached */
        uint32_t n_counted;
        uint32_t *n_cells;
};

static int rewrite_superblock(const struct check *check, const struct superblock *sound, unsigned copy)
{
        int fd = check->store->table.fd, r = pwrite_all(fd, sound, sizeof(*sound), table_offset(0, copy));

        if (r >= 0 && fdatasync(fd) < 0)
                r = -errno;
        return r < 0 ? error_errno(r, "cannot write it") : 0;
}

/* It changes only while no client is attached. */
void check_superblock(struct check *check)
{
        struct superblock copies[2];
        bool sound[2];

        for (unsigned i = 0; i < 2; i++)
                sound[i] = pread_all(check->store->table.fd, &copies[i], SECTOR_SIZE, table_offset(0, i)) ==
                                   SECTOR_SIZE &&
                           checksum_holds(&copies[i]);

        check->certain = true;
        check->id = 0;
        check->subject = STORE_TABLE;
        for (unsigned i = 0; i < 2; i++)
                if (!sound[i])
                        check_found(check, "superblock",
                                    sound[!i] ? MEND(check, rewrite_superblock(check, &copies[!i], i))
                                              : NOT_MENDED,
                                    "copy %u of the superblock is damaged", i + 1);
}

static int tidy(lamina_store *store, slot_id id)
{
        int r = audit_tidy(store->segment, id);

        return r < 0 ? store_segment_error(store, r) : 0;
}

static void compare_cells(struct check *check, slot_id id, const struct evidence *evidence)
{
        if (!audit_is_tidy(check->store->segment, slot_id_index(id), evidence->n_cells))
                check_found(check, "segment", MEND(check, tidy(check->store, id)),
                            "its slot has stray cells, names or links");
}

static const char *fault_of_record(const struct entry *entry, const struct evidence *evidence)
{
        const struct table_row *row = evidence->row;

        /* The disk has forgotten a removed leaf, unless it was mounted since. */
        if ((entry->view.flags & SLOT_HIDDEN) && (entry->view.flags & SLOT_LEAF))
                return row->blob.data && row->flags != entry->view.flags
                               ? "it was removed, but the disk still has its record"
                               : NULL;

        if (evidence->finding == TABLE_UNREADABLE)
                return "its record on the disk is unreadable";
        if (!row->blob.data || row->id != entry->view.id)
                return "the disk has no record of it";
        if (row->flags != entry->view.flags || row->blob.size != entry->blob.size ||
            memcmp(row->blob.data, entry->blob.data, row->blob.size) != 0)
                return "its record on the disk differs from the segment's";
        if (evidence->finding == TABLE_DOUBTFUL)
                return "both copies of its slot's tombstone are damaged";
        return evidence->finding == TABLE_ONE_COPY ? "one copy of its record is damaged or old" : NULL;
}

static int rewrite(lamina_store *store, slot_id id)
{
        entry_mark(store, id, MARK_RECORD, 0);
        return entry_save(store, id);
}

static int erase(lamina_store *store, slot_id id)
{
        return table_write(&store->table, &(struct table_row){ .id = id }, TABLE_MENDING);
}

/* Writing the record anew would begin with either copy, perhaps the only sound one. */
static int mend_record(lamina_store *store, const struct entry *entry, const struct evidence *evidence)
{
        int r = 0;

        if (evidence->finding == TABLE_ONE_COPY && evidence->row->id == entry->view.id &&
            evidence->row->blob.data)
                r = table_write(&store->table, evidence->row,
                                TABLE_MENDING | TABLE_WHAT_DIFFERS | TABLE_AT_ONCE);
        return r < 0 ? r : rewrite(store, entry->view.id);
}

/* The disk is the truth, so it is the segment that is wrong. Only a client that is alone can rebuild that. */
static bool found_unknown_record(struct check *check, slot_id id, const struct evidence *evidence)
{
        if (!evidence->row->blob.data || evidence->row->id == id || evidence->finding == TABLE_DOUBTFUL)
                return false;

        if (check->certain)
                atomic_store(store_variable(check->store, VARIABLE_TABLE_DIFFERS), 1);
        check_found(
                check, "record", NOT_MENDED,
                "the disk has a record that the segment lacks (if the store was restored while in use, stop "
                "all its clients, and the next one reads the disk anew)");
        return true;
}

static void compare_used(struct check *check, const struct entry *entry, const struct evidence *evidence)
{
        const char *fault = fault_of_record(entry, evidence);

        if (!found_unknown_record(check, entry->view.id, evidence) && fault)
                check_found(check, "record", MEND(check, mend_record(check->store, entry, evidence)), "%s",
                            fault);
        compare_cells(check, entry->view.id, evidence);
}

static void compare_free(struct check *check, slot_id id, const struct evidence *evidence)
{
        if (!found_unknown_record(check, 0, evidence) &&
            (evidence->row->blob.data || evidence->finding == TABLE_UNREADABLE))
                check_found(check, "record",
                            check->orphans_stay ? NOT_MENDED : MEND(check, erase(check->store, id)),
                            evidence->row->blob.data ? "both copies of the mark of its removal are damaged"
                                                     : "a record that is not in use is unreadable");
        if (slot_id_index(id) < segment_n_slots(check->store->segment))
                compare_cells(check, id, evidence);
}

/* A segment that was built for a rescue is no witness: it has what the disk has, less what a reboot made
 * void. */
static void report_damage(struct check *check, uint32_t index, enum table_finding finding)
{
        char subject[32];

        (void) snprintf(subject, sizeof(subject), "slot %" PRIu32, index);
        check->certain = true;
        check->id = 0;
        check->subject = subject;
        if (finding != TABLE_UNUSED && finding != TABLE_SOUND)
                check_found(check, "record", NOT_MENDED,
                            finding == TABLE_ONE_COPY
                                    ? "one copy of its record is damaged or old"
                                    : "both copies of its record or of its tombstone are damaged");
        check->subject = NULL;
}

struct second_look {
        struct check *check;
        slot_id id;
        const struct entry *entry; /* NULL for a free slot */
        bool done;
};

static int compare_anew(void *userdata, uint32_t index, enum table_finding finding,
                        const struct table_row *row)
{
        struct second_look *look = userdata;
        struct evidence evidence = { finding, row, 0 };

        audit_count_cells(look->check->store->segment, index, 1, &evidence.n_cells);
        if (look->entry)
                compare_used(look->check, look->entry, &evidence);
        else
                compare_free(look->check, look->id, &evidence);

        look->done = true;
        return 0;
}

/* For the slot's owner. What the pass has read is older than that. */
static int look_again(struct check *check, slot_id id, const struct entry *entry)
{
        struct second_look look = { check, id, entry, false };
        uint32_t index = slot_id_index(id);
        int r = table_scan(&check->store->table, index, index + 1, compare_anew, &look);

        return r < 0 || look.done ? r : compare_anew(&look, index, TABLE_UNUSED, &(struct table_row){ 0 });
}

static int examine_used(struct check *check, const struct entry *entry, void *evidence)
{
        if (check->certain)
                return look_again(check, entry->view.id, entry);

        compare_used(check, entry, evidence);
        return 0;
}

static int examine_free(struct check *check, uint32_t index, const struct evidence *evidence)
{
        struct segment *segment = check->store->segment;
        char subject[32];
        slot_id id;
        int r;

        check->certain = check->suspicious = false;
        compare_free(check, index, evidence);
        if (!check->suspicious)
                return 0;

        r = audit_reserve(segment, index, &id);
        if (r < 0)
                return r == -EBUSY ? 0 : store_segment_error(check->store, r);

        (void) snprintf(subject, sizeof(subject), "slot %" PRIu32, index);
        check->certain = true;
        check->id = 0;
        check->subject = subject;
        r = look_again(check, id, NULL);
        check->subject = NULL;

        audit_unreserve(segment, id);
        return r;
}

static int visit(void *userdata, uint32_t index, enum table_finding finding, const struct table_row *row)
{
        struct pass *pass = userdata;
        struct evidence evidence = { finding, row, index < pass->n_counted ? pass->n_cells[index] : 0 };
        struct slot_view view;

        pass->next = index + 1;
        if (pass->check->store->read_only) {
                report_damage(pass->check, index, finding);
                return 0;
        }
        if (slot_peek(pass->check->store->segment, index, &view) < 0)
                return examine_free(pass->check, index, &evidence);

        return check_entry(pass->check, view.id, examine_used, &evidence)
                       ?: check_progress(pass->check, "check", 0, 0);
}

int check_slots(struct check *check)
{
        uint32_t n_slots = segment_n_slots(check->store->segment);
        _cleanup_free_ uint32_t *n_cells = calloc(MAX(n_slots, 1), sizeof(*n_cells));
        struct pass pass = { check, 1, n_slots, n_cells };
        int r;

        if (!n_cells)
                return error_oom();

        audit_count_cells(check->store->segment, 0, n_slots, n_cells);
        r = table_scan(&check->store->table, 0, UINT32_MAX, visit, &pass);

        /* The table may be shorter than the segment, or have been cut short. */
        while (r >= 0 && pass.next < n_slots)
                r = visit(&pass, pass.next, TABLE_UNUSED, &(struct table_row){ 0 });
        return r;
}
