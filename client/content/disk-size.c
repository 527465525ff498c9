/* SPDX-License-Identifier: Apache-2.0 */
#include "content/disk-size.h"

#include <sys/stat.h>

#include "base/tree.h"
#include "core/directory.h"

static uint64_t size_beside_tree(const lamina_store *store, slot_id id)
{
        static const char *const members[] = { ".", LAYER_REASSEMBLY, LAYER_SPARE_RECORD };
        struct tree_usage displaced = { 0 };
        uint64_t size = 0;
        struct stat st;

        for (size_t i = 0; i < ELEMENTSOF(members); i++)
                if (fstatat(store->layers_fd, DIRECTORY_PATH(store, id, members[i]), &st, 0) == 0)
                        size += (uint64_t) st.st_blocks * 512;

        (void) tree_measure(store->layers_fd, DIRECTORY_PATH(store, id, LAYER_DISPLACED), &displaced);
        return size + displaced.size;
}

/* A failure only means that the next caller measures again. */
static void remember(lamina_store *store, slot_id id, uint64_t disk_size)
{
        ENTRY(layer);
        KEEP_ERROR();

        if (entry_begin(store, id, OPERATION_UPDATE) < 0)
                return;

        if (entry_load(store, id, &layer) >= 0 && !(layer.record.flags & RECORD_DAMAGED)) {
                layer.record.disk_size = disk_size;
                (void) entry_update(store, id, &layer.record, layer.view.flags);
        }
        entry_end(store, id);
}

uint64_t content_disk_size(lamina_store *store, const struct entry *layer)
{
        const struct record *record = &layer->record;
        struct tree_usage usage;

        /* A sealed layer's size was measured on the disk to begin with. */
        if (record->disk_size != 0 || !record->diff_id)
                return record->disk_size ?: record->size;

        /* What a mount inside the directory shows is not the layer's, so only its tree is walked. */
        if (tree_measure(store->layers_fd, DIRECTORY_PATH(store, layer->view.id, LAYER_TREE), &usage) < 0)
                return 0;
        usage.size += size_beside_tree(store, layer->view.id);

        if (layer->view.owner == 0)
                remember(store, layer->view.id, usage.size);
        return usage.size;
}
