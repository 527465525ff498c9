/* SPDX-License-Identifier: Apache-2.0 */
#include "content/disk-size.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/tree.h"
#include "content/content.h"

static uint64_t size_of_tree(const lamina_store *store, const char *path)
{
        struct tree_usage usage = { 0 };

        (void) tree_measure(store->root_fd, path, &usage);
        return usage.size;
}

/* What a mount inside the directory shows is not the layer's, so only its own members are walked. */
uint64_t content_measure(const lamina_store *store, slot_id id)
{
        static const char *const files[] = { ".",
                                             LAYER_REASSEMBLY,
                                             LAYER_SPARE_RECORD,
                                             LAYER_SHARED,
                                             LAYER_SHARED "/" LAYER_REASSEMBLY,
                                             LAYER_SHARED "/" SHARED_METADATA,
                                             LAYER_SHARED "/" SHARED_FILE_TABLE };
        static const char *const trees[] = { LAYER_TREE, LAYER_DISPLACED };
        char path[sizeof(STORE_LAYERS) + DIRECTORY_PATH_SIZE];
        uint64_t size = 0;
        struct stat st;

        for (size_t i = 0; i < ELEMENTSOF(files); i++)
                if (fstatat(store->layers_fd, DIRECTORY_PATH(store, id, files[i]), &st, 0) == 0)
                        size += (uint64_t) st.st_blocks * 512;

        for (size_t i = 0; i < ELEMENTSOF(trees); i++) {
                (void) snprintf(path, sizeof(path), STORE_LAYERS "/%s", DIRECTORY_PATH(store, id, trees[i]));
                size += size_of_tree(store, path);
        }

        (void) snprintf(path, sizeof(path), STORE_DATA "/%s", DIRECTORY_PATH(store, id, NULL));
        return size + size_of_tree(store, path);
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
        uint64_t size;

        /* A sealed layer's size was measured on the disk to begin with. */
        if (record->disk_size != 0 || !record->diff_id)
                return record->disk_size ?: record->size;

        if (!content_is_present(store, layer->view.id))
                return 0;

        size = content_measure(store, layer->view.id);
        if (layer->view.owner == 0)
                remember(store, layer->view.id, size);
        return size;
}
