/* SPDX-License-Identifier: Apache-2.0 */
#include "store/restored.h"

#include <string.h>

/* A write sets both times. Only a change of the file's times, name, mode or links makes them differ. */
static bool was_last_written(const struct file_location *table)
{
        return table->modified_nsec == table->changed_nsec;
}

/* As by a return to a snapshot of the filesystem. A clock that was set back only costs a rebuild. */
static bool was_rolled_back(struct segment *segment, const struct file_location *table)
{
        return table->changed_nsec < atomic_load(segment_variable(segment, VARIABLE_TABLE_CHANGED_NSEC));
}

void restored_note_table(lamina_store *store)
{
        struct file_location table;

        if (host_locate(store->table.fd, &table) >= 0 && was_last_written(&table))
                atomic_store(store_variable(store, VARIABLE_TABLE_CHANGED_NSEC), table.changed_nsec);
}

bool restored_is_possible(struct segment *segment, const struct file_location *table)
{
        return atomic_load(segment_variable(segment, VARIABLE_TABLE_CHANGED_NSEC)) != table->changed_nsec ||
               atomic_load(segment_variable(segment, VARIABLE_TABLE_DIFFERS));
}

static bool has_same_record(const struct segment *segment, const struct table_row *row)
{
        _cleanup_free_ void *blob = malloc(row->blob.size);
        struct slot_view view;

        return blob && slot_read(segment, row->id, &view, blob, row->blob.size) >= 0 &&
               view.flags == row->flags && view.size == row->blob.size &&
               memcmp(blob, row->blob.data, row->blob.size) == 0;
}

static int compare_row(void *segment, uint32_t index, enum table_finding finding, const struct table_row *row)
{
        struct slot_view view;

        if (finding != TABLE_SOUND)
                return 0;
        if (slot_peek(segment, index, &view) < 0)
                return row->blob.data ? -ESTALE : 0;

        /* A dead client's change may be half done, and a removed layer's record is gone before its slot. */
        if (view.owner != 0 || (view.flags & SLOT_HIDDEN))
                return 0;
        return (row->blob.data ? has_same_record(segment, row) : row->id < view.id) ? 0 : -ESTALE;
}

bool restored_is_certain(const lamina_store *store, struct segment *segment,
                         const struct file_location *table)
{
        const struct table readable = { .root_fd = store->root_fd, .fd = store->table.fd };

        return atomic_load(segment_variable(segment, VARIABLE_TABLE_DIFFERS)) || !was_last_written(table) ||
               was_rolled_back(segment, table) ||
               table_scan(&readable, 0, UINT32_MAX, compare_row, segment) == -ESTALE;
}
